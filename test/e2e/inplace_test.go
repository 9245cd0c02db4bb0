package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestUpdatesInPlaceUnderLoad(t *testing.T) {
	t.Parallel()
	b := startBackdrop(t)
	draft := draft(t, b.watchFilter, lab.ClusterOptions{Replicas: 3, Etcd: release.V35})
	draft.manifest.Etcd.Spec.Rollout.Strategy = etcdv1.InPlaceStrategy
	c := crashing{draft, draft.reconcileInProcess(b)}
	c.create(c.manifest.Objects()...)
	c.awaitWhole()
	expectNoWriteLost, machines, endpoints := c.startFullLoad(), c.watchMachines(), c.status().Endpoints

	c.step("to 3.6", func(c cluster) { c.upgradeInPlace(release.V36) })
	writes := c.run("to 3.7, cut off after every write", func(c cluster) { c.upgradeInPlace(release.V37) }, everyWrite)
	c.Expect(strings.Join(writes, "\n")).To(saying("stage", "switch", "move the leader"))
	c.step("going down is refused", func(c cluster) {
		c.expectRefusedUpgrade(release.V36, "cannot join")
		c.upgradeInPlace(release.V37)
	})
	c.step("an unknown flag restarts nothing", func(c cluster) {
		before := c.processes("etcd")
		c.setArgs(map[string]string{"no-such-flag": "1"})
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonInstallFailed, "No member is restarted", "no-such-flag"))
		c.Expect(c.processes("etcd")).To(Equal(before))
	})
	c.step("a flag that stops etcd from starting is rolled back", func(c cluster) {
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		c.must(err)
		defer func() { _ = taken.Close() }()
		before := c.processes("etcd")
		c.setArgs(map[string]string{"listen-metrics-urls": "http://" + taken.Addr().String()})
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonRolledBack, "address already in use"))
		c.await(etcdv1.MembersHealthyCondition, isTrue())
		c.Consistently(func() []string { return without(c.processes("etcd"), before...) }).Should(HaveLen(1), "members that were restarted")
	})
	c.step("corrected settings reach every member", func(c cluster) {
		c.setArgs(map[string]string{"quota-backend-bytes": fmt.Sprint(3 << 30)})
		c.awaitWhole()
		c.Expect(c.EtcdMembers(c.ctx)).To(HaveEach(HaveField("Status.DatabaseQuota.Value()", int64(3<<30))))
	})
	c.Expect(machines()).To(Equal(tally{Peak: 3}))
	c.Expect(c.status().Endpoints).To(Equal(endpoints))
	expectNoWriteLost()
}

func TestASoleMemberAndItsAgentAreUpdated(t *testing.T) {
	t.Parallel()
	for _, kind := range []labv1.HostKind{labv1.Process, labv1.Container} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			if kind == labv1.Container {
				prerequisite.Require(t, lab.ContainersAvailable())
			}
			c := draft(t, "agent-"+strings.ToLower(string(kind)), lab.ClusterOptions{Host: labv1.LabMachineSpec{HostKind: kind}})
			c.manifest.Etcd.Spec.Rollout.Strategy = etcdv1.InPlaceStrategy
			manager := c.startManager()
			c.create(c.manifest.Objects()...)
			name := c.awaitWhole()[0]
			expectNoWriteLost, etcd := c.startLoad(), c.processes("etcd")
			program, err := os.ReadFile(filepath.Join(shared.Checkout, "bin", "etcd-agent-linux-"+runtime.GOARCH))
			c.must(err)
			upgradeManager := func(program []byte) {
				dir := t.TempDir()
				c.must(os.WriteFile(filepath.Join(dir, "etcd-agent-linux-"+runtime.GOARCH), program, 0o755))
				manager.Kill()
				manager = c.startManager("--agent-dir=" + dir)
			}
			installed := func() (string, error) {
				text, err := c.host(name).ReadFile("/opt/etcd-agent/etcd-agent")
				return agent.Digest(string(text)), err
			}

			c.step("an agent that does not start is given up", func(c cluster) {
				upgradeManager(program[:len(program)/2])
				c.awaitMember(name, etcdv1.InstalledCondition, isTrue("agent"))
				c.Expect(installed()).To(Equal(agent.Digest(string(program))))
			})
			c.step("the next release's takes over", func(c cluster) {
				next := append(program, "next"...) //nolint:gocritic // it is another program
				upgradeManager(next)
				c.Eventually(installed).Should(Equal(agent.Digest(string(next))))
				c.awaitMember(name, etcdv1.InstalledCondition, And(isTrue(), HaveField("Message", Not(ContainSubstring("agent")))))
				c.Expect(c.processes("etcd")).To(Equal(etcd))
			})
			c.step("and upgrades etcd", func(c cluster) { c.upgradeInPlace(release.V37) })
			c.step("and rolls bad settings back", func(c cluster) {
				c.setArgs(map[string]string{"listen-metrics-urls": fmt.Sprintf("http://%s:%d", c.host(name).Address(), agent.Port)})
				c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonRolledBack, "address already in use"))
				c.setArgs(nil)
				c.awaitWhole()
			})
			c.step("for good", func(c cluster) {
				c.must(c.host(name).Reboot())
				expectNoWriteLost()
				c.Expect(c.awaitWhole()).To(ConsistOf(name))
				status, err := c.etcdClient().Status(c.bounded(), c.status().Endpoints)
				c.must(err)
				c.Expect(status.Version).To(Equal(c.release(release.V37).Version))
			})
		})
	}
}

func (c cluster) upgradeInPlace(minor release.Minor) {
	c.t.Helper()
	names, version := c.machineNames(), c.release(minor).Version
	c.must(c.SetVersion(c.ctx, minor))
	c.Expect(c.awaitWhole()).To(Equal(names))
	c.Expect(c.status().Version).To(Equal(version))
	c.Expect(c.EtcdMembers(c.ctx)).To(HaveEach(HaveField("Status.Version", version)))
}

func (c cluster) setArgs(args map[string]string) {
	c.t.Helper()
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.EtcdadmConfigSpec.ExtraArgs = args })
}

// processes names each host's one process of a program, so that a restart shows.
func (c cluster) processes(program string) (found []string) {
	c.t.Helper()
	for _, name := range c.machineNames() {
		c.Eventually(func(g Gomega) {
			running := c.host(name).Processes(program)
			g.Expect(running).To(HaveLen(1))
			found = append(found, fmt.Sprint(name, "/", running[0].PID))
		}).Should(Succeed())
	}
	return found
}
