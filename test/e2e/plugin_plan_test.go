package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/forecast"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

// The hand-over is Manual, so that the test is the control plane and counts its own rollouts.
func TestPluginPlanPredicts(t *testing.T) {
	t.Parallel()
	c := draft(t, "plan", lab.ClusterOptions{Edit: func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.ControlPlane.Handover = etcdv1.ManualHandover }})
	manager, spec := c.startManager(), &c.manifest.Etcd.Spec

	c.step("the creation", func(c cluster) {
		c.Expect(c.expectPredicted(manager)).To(And(HaveField("PeakMachines", 1), HaveField("ControlPlaneRollouts", 0)))
	})
	c.step("a scale", func(c cluster) {
		spec.Replicas = new(int32(3))
		c.Expect(c.expectPredicted(manager)).To(And(HaveField("PeakMachines", 3), HaveField("ControlPlaneRollouts", 1)))
	})
	c.step("a replacing rollout in two batches to a template that is new in the file", func(c cluster) {
		c.manifest.Template.Name = "next"
		spec.InfrastructureTemplate.Name, spec.Rollout.MaxSurge = "next", new(int32(2))
		spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{"snapshot-count": "20000"}
		c.Expect(c.expectPredicted(manager)).To(And(HaveField("PeakMachines", 5), HaveField("DeletedMachines", 3), HaveField("ControlPlaneRollouts", 2)))
	})
	c.step("a rollout in place for a field that has left the file", func(c cluster) {
		spec.Rollout.Strategy, spec.EtcdadmConfigSpec.ExtraArgs = etcdv1.InPlaceStrategy, nil
		c.Expect(c.expectPredicted(manager)).To(And(HaveField("CreatedMachines", 0), HaveField("Restarts", 3), HaveField("ControlPlaneRollouts", 0)))
	})
	c.step("the same file again causes no step and planning writes nothing", func(c cluster) {
		before := c.etcd()
		c.Expect(c.succeeds(c.plugin("plan", c.EtcdName, "-f", c.writeManifest(c.manifest.Etcd)))).To(saying("would cause no step"))
		smaller := c.manifest.Etcd.DeepCopy()
		smaller.Spec.Replicas = new(int32(1))
		for _, merge := range [][]string{nil, {"--server-side", "--force-conflicts"}} {
			args := append([]string{"plan", c.EtcdName, "-f", c.writeManifest(smaller)}, merge...)
			c.Expect(c.succeeds(c.plugin(args...))).To(saying("3 at the peak; 0 created, 2 deleted", "You: Point every client", "1 rollout\n"))
		}
		c.Expect(c.etcd()).To(And(HaveField("Generation", before.Generation), HaveField("Annotations", before.Annotations)))
	})
	c.step("it tells where a manifest would be blocked, or refused", func(c cluster) {
		older, err := shared.Releases.Get(release.V35)
		c.must(err)
		good, err := yaml.Marshal(c.manifest.Etcd)
		c.must(err)
		with := func(old, text string) []string {
			c.Expect(string(good)).To(ContainSubstring(old))
			return []string{"plan", c.EtcdName, "-f", c.writeFile(strings.Replace(string(good), old, text, 1))}
		}
		c.Expect(c.fails(c.plugin(with(spec.EtcdadmConfigSpec.CloudInitConfig.Version, older.Version)...), 3, "UnsafeUpgrade")).To(saying("Ends blocked", "cannot join"))
		c.Expect(c.fails(c.plugin(with("name: next", "name: absent")...), 3, "TemplateUnusable")).To(saying("absent does not exist"))
		c.fails(c.plugin(with("replicas: 3", "replicas: 4")...), 1, "spec.replicas", "use 1, 3, 5 or 7")
		c.fails(c.plugin(with("replicas: 3", "replica: 5")...), 1, `unknown field "spec.replica"`)
		c.fails(c.plugin(with("replicas: 3", "replicas: [")...), 1, "manifest.yaml: document 1")
		c.fails(c.plugin(with("name: "+c.EtcdName, "name: other")...), 1, `has no EtcdadmCluster "test-etcd"`)
		c.fails(c.plugin("plan", c.EtcdName), 2, "filename")
	})
}

// expectPredicted plans the manifest, applies it with kubectl, and compares the forecast with what then happens.
func (c cluster) expectPredicted(manager *lab.Manager) forecast.Forecast {
	c.t.Helper()
	file, old := c.writeManifest(c.manifest.Objects()...), c.machineNames()
	predicted := decoded[forecast.Forecast](c, c.plugin("plan", c.EtcdName, "-f", file, "-o", "json"))
	earlier, term, census := len(c.stepsOf(manager)), uint64(0), c.watchMachines()
	if len(old) > 0 {
		term = c.raftTerm()
	}

	c.succeeds(c.kubectl("apply", "-f", file))
	handovers := c.followHandovers()
	now := c.awaitWhole()

	c.Expect(predicted.End.Action).To(Equal(plan.Done))
	c.Expect(census()).To(Equal(tally{Made: predicted.CreatedMachines, Peak: predicted.PeakMachines}))
	c.Expect(without(old, now...)).To(HaveLen(predicted.DeletedMachines))
	c.Expect([]int{predicted.ControlPlaneRollouts, predicted.EndpointChanges}).To(HaveEach(handovers))

	want, got := outline(predicted.Steps, old), outline(c.stepsOf(manager)[earlier:], old)
	c.t.Logf("predicted:\n  %s", strings.Join(want, "\n  "))
	is := func(action plan.Action) func(string) bool {
		return func(line string) bool { return strings.HasPrefix(line, string(action)) }
	}
	if moves := len(got) - len(slices.DeleteFunc(slices.Clone(got), is(plan.MoveLeader))); len(old) > 0 && c.raftTerm() != term+uint64(moves) {
		c.t.Log("etcd has held an election of its own, which decides who leaves and restarts last")
		c.Expect(slices.DeleteFunc(got, is(plan.MoveLeader))).To(HaveLen(len(slices.DeleteFunc(want, is(plan.MoveLeader)))))
		return predicted
	}
	c.Expect(got).To(ConsistOf(want))
	// Machines are made and deleted while etcd defers a change of its membership, for as long as it sees fit.
	for _, action := range []plan.Action{plan.CreateMachine, plan.DeleteMachine} {
		got, want = slices.DeleteFunc(got, is(action)), slices.DeleteFunc(want, is(action))
	}
	c.Expect(got).To(Equal(want))
	return predicted
}

// followHandovers acknowledges each new list until the cluster rests, and returns how many there were.
func (c cluster) followHandovers() int {
	c.t.Helper()
	acknowledged := map[string]bool{}
	c.Eventually(func() (metav1.Condition, error) {
		if status := c.status(); meta.IsStatusConditionTrue(status.Conditions, etcdv1.HandoverPendingCondition) && !acknowledged[status.Endpoints] {
			acknowledged[status.Endpoints] = true
			c.annotate(etcdv1.UpgradeCompleteAnnotation, plan.ListHash(strings.Split(status.Endpoints, ",")))
		}
		return c.condition(etcdv1.ProgressingCondition)()
	}).Should(hasReason(plan.ReasonReady))
	return len(acknowledged)
}

func (c cluster) raftTerm() uint64 {
	c.t.Helper()
	etcd := c.etcdClient()
	status, err := etcd.Status(c.bounded(), etcd.Endpoints()[0])
	c.must(err)
	return status.RaftTerm
}

var loggedStep = regexp.MustCompile(`(?m)\] "(.*?)" .* action="(\w+)" reason="(\w+)"$`)

// stepsOf reads the steps that worked from the manager's log. Events would do, if equal ones were not merged.
func (c cluster) stepsOf(manager *lab.Manager) (steps []forecast.Step) {
	c.t.Helper()
	log, err := os.ReadFile(manager.Log())
	c.must(err)
	for _, m := range loggedStep.FindAllStringSubmatch(string(log), -1) {
		steps = append(steps, forecast.Step{Message: m[1], Action: plan.Action(m[2]), Reason: plan.Reason(m[3])})
	}
	return steps
}

var machineName = regexp.MustCompile(`\b(test-etcd-[a-z0-9]{5}|new-\d+)\b[ ,.:]`)

// outline gives each step's action and reason, and the Machines that it names. New ones have no name to compare.
// It leaves out the waits and the bookkeeping, and Prepare, which takes as many hosts as happen to be up.
func outline(steps []forecast.Step, old []string) (lines []string) {
	minor := []plan.Action{
		plan.Wait, plan.Blocked, plan.Done, forecast.AwaitPerson, plan.Prepare,
		plan.RecordMember, plan.StartLearner, plan.LabelReady, plan.Unhook, plan.CompareHashes,
	}
	for _, step := range steps {
		if slices.Contains(minor, step.Action) || step.Reason == plan.ReasonCleaningUp {
			continue
		}
		line := string(step.Action) + " " + string(step.Reason)
		for _, m := range machineName.FindAllStringSubmatch(step.Message, -1) {
			if name := m[1]; slices.Contains(old, name) {
				line += " " + name
			} else if step.Action != plan.WriteRecord {
				line += " new"
			}
		}
		lines = append(lines, line)
	}
	return lines
}
