package agent_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

// The replies without a code are those of v0.1.0.
func TestOnlyAFinalRefusalEndsARestore(t *testing.T) {
	for _, c := range []struct {
		status int
		reply  string
		final  bool
	}{
		{409, `{"error":"the transfer broke off: timed out"}`, false},
		{409, `{"error":"the transfer was given up for another request"}`, false},
		{409, `{"error":"the agent is restarting"}`, false},
		{409, `{"error":"etcd is not installed yet"}`, false},
		{403, `{"error":"the caller's certificate has expired"}`, false},
		{502, `<html>`, false},
		{409, `{"error":"The snapshot does not match its SHA-256, so it is damaged. Choose another."}`, true},
		{409, `{"error":"The restore needs 129 MiB in /var/lib/etcd, which has 1 MiB free. Make room there."}`, true},
		{409, `{"error":"anything","code":"Final"}`, true},
		{409, `{"error":"anything","code":"Temporary"}`, false},
		{409, `{"error":"anything","code":"OfALaterRelease"}`, false},
	} {
		t.Run(c.reply, func(t *testing.T) {
			g := NewWithT(t)
			host, snapshot := agenttest.NewHost(t), make([]byte, 544)
			impersonate(t, host, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == agent.StatusPath {
					fmt.Fprintf(w, `{"pin":%q}`, strings.Repeat("a", 64))
					return
				}
				g.Expect(io.ReadAll(r.Body)).To(Equal(snapshot))
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.reply)
			})
			err := host.Client(t, "").Restore(t.Context(), agent.RestoreRequest{Token: "new", Size: 544}, bytes.NewReader(snapshot))
			g.Expect(err).To(HaveOccurred())
			g.Expect(errors.Is(err, agent.ErrRefused)).To(Equal(c.final), err.Error())
		})
	}
}
