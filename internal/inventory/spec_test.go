package inventory

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func example() MachineSpec {
	return MachineSpec{
		Template: corev1.ObjectReference{APIVersion: "infrastructure.cluster.x-k8s.io/v1beta1", Kind: "VSphereMachineTemplate", Name: "prod-etcd"},
		Config: bootstrapv1.EtcdadmConfigSpec{
			CloudInitConfig:    bootstrapv1.CloudInitConfig{Version: "3.6.18"},
			PreEtcdadmCommands: []string{"swapoff -a"}, ExtraArgs: map[string]string{"quota-backend-bytes": "8589934592"},
		},
	}
}

// Machines store the revision. If this fails, upgrading the provider would roll every user's cluster.
func TestTheRevisionOfASpecNeverChanges(t *testing.T) {
	NewWithT(t).Expect(example().Revision()).To(Equal("e3b9189231a667d8"))
}

func TestOnlyARealChangeIsANewRevision(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*MachineSpec)
		rolls  bool
	}{
		"a v": {func(b *MachineSpec) { b.Config.CloudInitConfig.Version = "v3.6.18" }, false},
		"a default spelled out": {func(b *MachineSpec) {
			b.Config.CloudInitConfig.InstallDir, b.Config.Format = "/opt/bin", "cloud-config"
		}, false},
		"the template's API": {func(b *MachineSpec) {
			b.Template.APIVersion, b.Template.Namespace = "infrastructure.cluster.x-k8s.io/v1beta2", "own"
		}, false},
		"the template":     {func(b *MachineSpec) { b.Template.Name += "-2" }, true},
		"a flag":           {func(b *MachineSpec) { b.Config.ExtraArgs["quota-backend-bytes"] = "1" }, true},
		"stable endpoints": {func(b *MachineSpec) { b.StableEndpoints = []string{"https://etcd.example:2379"} }, true},
	} {
		changed := example()
		test.change(&changed)
		NewWithT(t).Expect(changed.Revision() != example().Revision()).To(Equal(test.rolls), name)
	}
}

func TestHealthCheckRetries(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "2": time.Minute, "-1": 40 * time.Second, "soon": 40 * time.Second, "99999999999999": 40 * time.Second} {
		etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{etcdv1.HealthCheckRetriesAnnotation: text}}}
		etcd.Spec.Remediation.UnhealthyTimeoutSeconds = new(int32(40))
		timeout, fault := UnhealthyTimeout(etcd)
		NewWithT(t).Expect(timeout).To(Equal(want), text)
		NewWithT(t).Expect(fault.IsSet()).To(Equal(want == 40*time.Second), text)
	}
}

func TestMachineMetadata(t *testing.T) {
	g := NewWithT(t)
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"theirs": "1"}}}
	ApplyMetadata(m, etcdv1.MachineMetadata{Labels: map[string]string{"a": "1"}, Annotations: map[string]string{"theirs": "2"}})
	g.Expect(m.Labels).To(HaveKey("a"))
	ApplyMetadata(m, etcdv1.MachineMetadata{})
	g.Expect(m.Labels).To(Equal(map[string]string{"theirs": "1"}))
	g.Expect(m.Annotations).To(BeEmpty())

	for _, labels := range []map[string]string{{clusterv1.MachineControlPlaneLabel: ""}, {etcdv1.ReleasedAnnotation: ""}, {"a": "no spaces"}} {
		g.Expect(checkMetadata(etcdv1.MachineMetadata{Labels: labels})).To(MatchError(ContainSubstring("spec.machineTemplate.metadata")))
	}
}
