package host

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// caller notes the longest time for which it has heard nothing.
type caller struct {
	http.ResponseWriter
	heard   time.Time
	silence time.Duration
}

func (c *caller) WriteHeader(int) {
	c.heard, c.silence = time.Now(), max(c.silence, time.Since(c.heard))
}

func TestACallerHearsFromAnAgentThatWaitsForItsDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &caller{ResponseWriter: httptest.NewRecorder(), heard: time.Now()}
		err := upload{writer: c}.withHeartbeats(func() error {
			time.Sleep(time.Hour)
			return errTakenOver
		})
		c.WriteHeader(http.StatusConflict)
		g := NewWithT(t)
		g.Expect(err).To(MatchError(errTakenOver))
		g.Expect(c.silence).To(BeNumerically("<", agent.SilenceTimeout/2))
	})
}
