package host

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

func TestAFenceThatWasOvertakenIsRefused(t *testing.T) {
	m := newMachine(t)
	m.install("3.6", nil)
	fence := func(token, replaces string) error {
		return m.client.Fence(t.Context(), agent.FenceRequest{Token: token, Replaces: &replaces})
	}
	m.Expect(fence("second", "")).To(Succeed())
	m.Expect(fence("first", "")).To(MatchError(ContainSubstring("fenced under another token since")))
	m.Expect(m.status()).To(HaveField("Fence.Token", "second"))
	m.Expect(fence("second", "")).To(Succeed(), "a repeat, whose first reply was lost")
	m.Expect(fence("third", "second")).To(Succeed())
	m.Expect(m.status()).To(HaveField("Fence.Token", "third"))
}
