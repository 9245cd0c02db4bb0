package admission_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

const (
	lowerCaseTime = "2026-12-27t10:00:00z"
	badConditions = `"conditions":[{"type":"Ready","status":"True","reason":"A","message":"","observedGeneration":1,"lastTransitionTime":"` + lowerCaseTime + `"}]`
)

// startUnbounded starts an API server whose CRDs take any number, time and quantity, as the release's did
// on one that ignores the format int32.
func startUnbounded(t *testing.T) *envtest.Environment {
	env := newEnvironment()
	env.CRDDirectoryPaths, env.CRDs = nil, ourCRDs(t)
	for _, crd := range env.CRDs {
		walk(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, nil, func(s *props, _ []string) {
			if s.Format != "" || s.XIntOrString {
				s.Maximum, s.Pattern, s.Not = nil, "", nil
			}
			if s.Format == "int32" {
				s.Format = ""
			}
		})
	}
	for _, file := range []string{clustersCRD, machinesCRD} {
		crd, err := clusterAPICRD(file, clusterv1.GroupVersion.Version)
		must(t, err)
		env.CRDs = append(env.CRDs, crd)
	}
	t.Cleanup(func() { _ = env.Stop() })
	_, err := env.Start()
	must(t, err)
	must(t, installToys(env.Config))
	return env
}

// program is one of those that make build makes, with no environment but the kubeconfig.
func program(t *testing.T, env *envtest.Environment, name string, args ...string) *exec.Cmd {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(kubeconfig, env.KubeConfig, 0o600))
	command := exec.CommandContext(t.Context(), root+"/bin/"+name, args...)
	command.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + t.TempDir()}
	return command
}

// runManager returns the URL of its metrics.
func runManager(t *testing.T, env *envtest.Environment) string {
	address := freeAddress(t)
	var log strings.Builder
	manager := program(t, env, "manager", "--health-addr=0", "--insecure-diagnostics", "--diagnostics-address="+address, "--snapshot-dir="+t.TempDir())
	manager.Stderr = &log
	must(t, manager.Start())
	t.Cleanup(func() {
		if _ = manager.Wait(); t.Failed() {
			t.Log(log.String()[max(0, log.Len()-3000):])
		}
	})
	return "http://" + address + "/metrics"
}

// awaitMachine also waits for its user data.
func (n *tenant) awaitMachine(etcd *unstructured.Unstructured) *unstructured.Unstructured {
	n.t.Helper()
	n.Eventually(func() int { return len(n.machines(etcd)) }, time.Minute, 50*time.Millisecond).Should(Equal(1))
	machine := &n.machines(etcd)[0]
	config := machine.DeepCopy()
	config.SetGroupVersionKind(bootstrapv1.GroupVersion.WithKind("EtcdadmConfig"))
	n.await(config, "Ready", ready)
	return machine
}

func TestAnUnreadableObjectStopsNoOther(t *testing.T) {
	t.Parallel()
	env := startUnbounded(t)
	n := tenantOf(t, env.Config, "default")
	unreadable := func(name, clusterFields, etcdFields string) *unstructured.Unstructured {
		n.toy("ToyMachineTemplate", name)
		return n.cluster(name, "ToyMachineTemplate", clusterFields, etcdFields)
	}
	sound := n.soundCluster("sound")
	never := unreadable("never", "", "remediation: {unhealthyTimeoutSeconds: 3000000000}")
	late := unreadable("late", "", "rollout: {after: '"+lowerCaseTime+"'}")
	underTopology := unreadable("topology", "topology: {classRef: {name: a}, version: v1.34.0, controlPlane: {rollout: {after: '"+lowerCaseTime+"'}}}", "")
	underKubeadm := unreadable("kubeadm", "controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: kubeadm}", "")
	controlPlane := n.create(`apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlane, metadata: {name: kubeadm},
		spec: {version: v1.34.0, rollout: {after: '%s'}, machineTemplate: {spec: {infrastructureRef: {apiGroup: a.b, kind: A, name: a}}}}`, lowerCaseTime)
	restore := n.create("apiVersion: %s, kind: EtcdRestore, metadata: {name: patient}, spec: {etcdClusterName: sound-etcd, source: {type: Survivor}, fencing: {timeoutSeconds: 3000000000}}", etcdv1.GroupVersion)
	snapshot := n.create("apiVersion: %s, kind: EtcdSnapshot, metadata: {name: odd}, spec: {etcdClusterName: sound-etcd}", etcdv1.GroupVersion)
	member := n.create("apiVersion: %s, kind: EtcdMember, metadata: {name: odd, labels: {%s: sound-etcd}}", etcdv1.GroupVersion, etcdv1.EtcdClusterLabel)
	config := n.create("apiVersion: %s, kind: EtcdadmConfig, metadata: {name: odd, labels: {%s: sound-etcd}}, spec: {%s}", bootstrapv1.GroupVersion, etcdv1.EtcdClusterLabel, release)
	n.patchStatus(sound, `"readyReplicas":3000000000,`+badConditions)
	n.patchStatus(snapshot, `"takenAt":"`+lowerCaseTime+`"`)
	n.patchStatus(member, `"databaseSize":`+endless+`,"databaseQuota":"1e1.5"`)
	n.patchStatus(config, badConditions)

	_, err := envtest.InstallCRDs(env.Config, envtest.CRDInstallOptions{CRDs: ourCRDs(t), MaxTime: time.Minute})
	must(t, err)
	metrics := runManager(t, env)

	n.awaitMachine(sound)
	n.await(sound, etcdv1.BlockedCondition, "^False")
	n.await(snapshot, etcdv1.CompleteCondition, "has no storage")
	n.await(config, "Ready", "^False WaitingForCluster")
	n.Eventually(func() bool { return n.reread(member) == nil }).Should(BeTrue(), "it has no Machine")

	n.await(never, etcdv1.BlockedCondition, `^True Unreadable: .*spec\.remediation\.unhealthyTimeoutSeconds cannot be read: .*at most 2147483647`)
	n.await(late, etcdv1.SpecValidCondition, `^False Unreadable: .*spec\.rollout\.after cannot be read: .*upper case`)
	n.await(underTopology, etcdv1.BlockedCondition, `^True Unreadable: .*Cluster topology.*spec\.topology\.controlPlane\.rollout\.after`)
	n.await(underKubeadm, etcdv1.BlockedCondition, `^True ControlPlaneUnusable: .*KubeadmControlPlane kubeadm.*spec\.rollout\.after`)
	n.await(restore, etcdv1.CompleteCondition, `^False Unreadable: .*spec\.fencing\.timeoutSeconds`)
	n.expectUntouched(controlPlane)
	for _, object := range []*unstructured.Unstructured{never, late, underTopology, underKubeadm, restore} {
		n.Expect(n.machines(object)).To(BeEmpty())
		n.Expect(n.reread(object).Object["spec"]).To(Equal(object.Object["spec"]))
		n.Expect(n.reread(object).GetAnnotations()).To(BeEmpty())
	}

	response, err := http.Get(metrics)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	n.Expect(io.ReadAll(response.Body)).To(And(ContainSubstring(`etcd_cluster="sound-etcd"`), MatchRegexp(`"never-etcd".*reason="Unreadable"`)))
	shown, err := program(t, env, "kubectl-etcd", "status", "-A").CombinedOutput()
	n.Expect(err).To(MatchError("exit status 3"), string(shown))
	n.Expect(string(shown)).To(And(ContainSubstring("sound-etcd"), ContainSubstring("never-etcd")))

	// The watches go on through an object that becomes unreadable, and see the corrections.
	machine := n.awaitMachine(sound)
	n.patchStatus(machine, `"lastUpdated":"`+lowerCaseTime+`"`)
	n.await(sound, etcdv1.BlockedCondition, `^True Unreadable: .*Machine `+machine.GetName()+`.*status\.lastUpdated`)
	must(t, n.api.Patch(t.Context(), late, mergePatch(`{"spec":{"rollout":{"after":"2026-01-01T10:00:00Z"}}}`)))
	n.awaitMachine(late)
	must(t, n.api.Patch(t.Context(), restore, mergePatch(`{"spec":{"fencing":{"timeoutSeconds":0}}}`)))
	n.patchStatus(machine, `"lastUpdated":null`)
	n.await(restore, etcdv1.CompleteCondition, "^False Restor")
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}
