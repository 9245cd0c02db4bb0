package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

func TestStatusTellsWhatIsFreeOnTheDataDisk(t *testing.T) {
	t.Parallel()
	m := newMachine(t)

	// Others write to the same disk.
	m.Eventually(func(g Gomega) {
		words := strings.Fields(string(agenttest.Must(exec.Command("df", "--block-size=1", "--output=avail", m.Root).Output())))
		free := agenttest.Must(strconv.ParseInt(words[1], 10, 64))
		g.Expect(m.status()).To(HaveField("DiskFree", BeNumerically("~", free, 1<<20)))
	}).Should(Succeed())

	// The data directory is a file system of its own, in which nothing is free.
	m.Expect(os.MkdirAll(filepath.Dir(m.Path(agent.DataDir)), 0o755)).To(Succeed())
	m.Expect(os.Symlink("/proc", m.Path(agent.DataDir))).To(Succeed())
	m.Expect(m.status()).To(HaveField("DiskFree", int64(1)))
}
