package controllers

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func example() blueprint {
	return blueprint{
		template: corev1.ObjectReference{APIVersion: "infrastructure.cluster.x-k8s.io/v1beta1", Kind: "VSphereMachineTemplate", Name: "prod-etcd"},
		config: bootstrapv1.EtcdadmConfigSpec{
			CloudInitConfig:    bootstrapv1.CloudInitConfig{Version: "3.6.18"},
			PreEtcdadmCommands: []string{"swapoff -a"}, ExtraArgs: map[string]string{"quota-backend-bytes": "8589934592"},
		},
	}
}

// Machines store the revision. If this fails, upgrading the provider would roll every user's cluster.
func TestTheRevisionOfASpecNeverChanges(t *testing.T) {
	NewWithT(t).Expect(revision(example())).To(Equal("e3b9189231a667d8"))
}

func TestOnlyARealChangeIsANewRevision(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*blueprint)
		rolls  bool
	}{
		"a v":                   {func(b *blueprint) { b.config.CloudInitConfig.Version = "v3.6.18" }, false},
		"a default spelled out": {func(b *blueprint) { b.config.CloudInitConfig.InstallDir, b.config.Format = "/opt/bin", "cloud-config" }, false},
		"the template's API": {func(b *blueprint) {
			b.template.APIVersion, b.template.Namespace = "infrastructure.cluster.x-k8s.io/v1beta2", "own"
		}, false},
		"the template":     {func(b *blueprint) { b.template.Name += "-2" }, true},
		"a flag":           {func(b *blueprint) { b.config.ExtraArgs["quota-backend-bytes"] = "1" }, true},
		"stable endpoints": {func(b *blueprint) { b.stableEndpoints = []string{"https://etcd.example:2379"} }, true},
	} {
		changed := example()
		test.change(&changed)
		NewWithT(t).Expect(revision(changed) != revision(example())).To(Equal(test.rolls), name)
	}
}

func TestHealthCheckRetries(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "2": time.Minute, "-1": 40 * time.Second, "soon": 40 * time.Second, "99999999999999": 40 * time.Second} {
		etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{etcdv1.HealthCheckRetriesAnnotation: text}}}
		etcd.Spec.Remediation.UnhealthyTimeoutSeconds = new(int32(40))
		timeout, fault := unhealthyTimeout(etcd)
		NewWithT(t).Expect(timeout).To(Equal(want), text)
		NewWithT(t).Expect(fault.IsSet()).To(Equal(want == 40*time.Second), text)
	}
}

func TestDerivedNamesAreValid(t *testing.T) {
	g := NewWithT(t)
	const longest = "0123456789.123456789.123456789.123456789.123456789.12345.789-12"
	for _, name := range []string{"a", "prod-etcd", longest} {
		g.Expect(validation.IsDNS1123Label(newMachineName(name))).To(BeEmpty())
		g.Expect(validation.IsDNS1035Label(serviceName(name))).To(BeEmpty())
	}
	g.Expect(serviceName("prod-etcd")).To(Equal("prod-etcd"))
}

func TestMachineMetadata(t *testing.T) {
	g := NewWithT(t)
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"theirs": "1"}}}
	applyMetadata(m, etcdv1.MachineMetadata{Labels: map[string]string{"a": "1"}, Annotations: map[string]string{"theirs": "2"}})
	g.Expect(m.Labels).To(HaveKey("a"))
	applyMetadata(m, etcdv1.MachineMetadata{})
	g.Expect(m.Labels).To(Equal(map[string]string{"theirs": "1"}))
	g.Expect(m.Annotations).To(BeEmpty())

	for _, labels := range []map[string]string{{clusterv1.MachineControlPlaneLabel: ""}, {etcdv1.ReleasedAnnotation: ""}, {"a": "no spaces"}} {
		g.Expect(checkMetadata(etcdv1.MachineMetadata{Labels: labels})).To(MatchError(ContainSubstring("spec.machineTemplate.metadata")))
	}
}

func TestAGrowingDatabaseCausesFewWrites(t *testing.T) {
	shown := map[int64]bool{}
	for size := int64(0); size <= 8<<30; size += 1 << 20 {
		if rounded := coarse(size); rounded < size || rounded > size+max(16<<20, size/8) {
			t.Fatalf("%d is shown as %d", size, rounded)
		}
		shown[coarse(size)] = true
	}
	NewWithT(t).Expect(len(shown)).To(BeNumerically("<=", 64))
}
