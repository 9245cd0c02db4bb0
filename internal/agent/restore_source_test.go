package agent_test

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

func TestARestoresSourceKeepsItsBytesOnTheWire(t *testing.T) {
	g := NewWithT(t)
	for text, request := range map[string]agent.RestoreRequest{
		`{"token":"t","name":"n","peerURL":"u","after":7}`:            {Token: "t", Name: "n", PeerURL: "u", After: 7, Source: agent.OwnData},
		`{"token":"t","name":"n","peerURL":"u","size":544,"after":7}`: {Token: "t", Name: "n", PeerURL: "u", After: 7, Size: 544},
	} {
		g.Expect(json.Marshal(request)).To(BeEquivalentTo(text))
		var read agent.RestoreRequest
		g.Expect(json.Unmarshal([]byte(text), &read)).To(Succeed())
		g.Expect(read).To(Equal(request))
	}
}

func TestARequestThatWouldMeanAnotherSourceIsNotWritten(t *testing.T) {
	for _, request := range []agent.RestoreRequest{{Source: agent.SentSnapshot}, {Source: agent.OwnData, Size: 544}, {Source: agent.OwnData + 1}} {
		NewWithT(t).Expect(json.Marshal(request)).Error().To(MatchError(ContainSubstring("cannot have a size")), "%+v", request)
	}
}
