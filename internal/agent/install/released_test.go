package install

import (
	"encoding/json"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/golden"
)

func TestEveryFieldOfTheReleasesRecordIsReadAndWritten(t *testing.T) {
	// The first release wrote this file. docs/testing.md says how. It never changes.
	const released = "testdata/v0.1.0/install.json"
	written := agenttest.Must(json.Marshal(agenttest.Must(durable.Load[record](released))))
	NewWithT(t).Expect(golden.Kept(agenttest.Must(os.ReadFile(released)), written)).To(Succeed())
}
