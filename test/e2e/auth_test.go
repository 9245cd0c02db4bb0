package e2e

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

func TestAuthenticationIsManagedOnceTheCommandsInTheConditionHaveRun(t *testing.T) {
	t.Parallel()
	c := backedUpCluster(t, lab.ClusterOptions{})
	names := c.machineNames()
	c.takeSnapshot("open")
	variables := c.succeeds(c.plugin("etcdctl-env", c.EtcdName))
	etcdctl := func(c cluster, command string) {
		c.t.Helper()
		shell := exec.CommandContext(c.bounded(), "sh", "-ec", variables+"etcdctl "+command)
		shell.Env = []string{"PATH=" + c.release(release.V36).Dir}
		c.succeeds(shell)
	}
	config, err := c.TLSConfig(c.ctx)
	c.must(err)
	client := config.Certificates[0].Leaf.Subject.CommonName
	for _, command := range []string{
		"user add root --new-user-password secret", "user grant-role root root",
		"user add " + client + " --no-password", "user grant-role " + client + " root", "auth enable",
	} {
		etcdctl(c, command)
	}

	c.step("without the role a restore is refused, and a rollout waits", func(c cluster) {
		c.expectRefusal(fromLatest, "lacks the role root")
		c.roll(plainHosts)
		told := c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonPermissionDenied))
		c.Expect(c.machineNames()).To(Equal(names))
		commands := strings.Split(told.Message, "etcdctl ")[1:]
		c.Expect(commands).NotTo(BeEmpty())
		for _, command := range commands {
			etcdctl(c, "--user root:secret "+strings.TrimSuffix(command, "; "))
		}
	})
	c.step("with it the cluster rolls, is backed up and is restored", func(c cluster) {
		c.awaitReplaced(names...)
		c.mark("old")
		c.takeSnapshot("old")
		c.mark("lost")
		c.awaitRestore(c.askForRestore(fromLatest).Name)
		c.Expect(c.marks()).To(ConsistOf("old"))
	})
}
