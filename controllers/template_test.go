package controllers

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// checkMetal3 checks the template "new", for a cluster whose Machines were made from the named ones.
func checkMetal3(t *testing.T, spec string, madeFrom ...string) templateCheck {
	template := foreign(t, "kind: Metal3MachineTemplate, metadata: {namespace: ns, name: new}, spec: "+spec)
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(template.GroupVersionKind(), meta.RESTScopeNamespace)
	api := fake.NewClientBuilder().WithScheme(NewScheme()).WithRESTMapper(mapper).WithObjects(template).Build()

	names := metav1.ObjectMeta{Namespace: "ns", Name: "c", Generation: 1}
	o := &objects{etcd: &etcdv1.EtcdadmCluster{ObjectMeta: names}, cluster: &clusterv1.Cluster{ObjectMeta: names}}
	o.etcd.Spec.InfrastructureTemplate = corev1.ObjectReference{APIVersion: template.GetAPIVersion(), Kind: template.GetKind(), Name: "new"}
	for _, name := range madeFrom {
		from := fmt.Sprintf("%s/%s/%s", template.GetAPIVersion(), template.GetKind(), name)
		o.machines = append(o.machines, &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{etcdv1.TemplateAnnotation: from}}})
	}
	p := &pass{Reconciler: &Reconciler{Client: api, APIReader: api}, objects: o, memory: &memory{}}
	p.checkTemplate(t.Context())
	return p.memory.template
}

func TestNodeReuseIsRefusedOnlyWhereNothingRunsOnIt(t *testing.T) {
	g := NewWithT(t)
	const words = "Metal3MachineTemplate new has spec.nodeReuse"
	g.Expect(checkMetal3(t, "{nodeReuse: true}").fault.Message).To(ContainSubstring(words))
	g.Expect(checkMetal3(t, "{nodeReuse: true}", "old").fault.Message).To(ContainSubstring(words))

	running := checkMetal3(t, "{nodeReuse: true}", "old", "new")
	g.Expect(running.fault).To(BeZero())
	g.Expect(running.warning.Reason).To(BeEquivalentTo("NodeReuse"))
	g.Expect(running.warning.Message).To(ContainSubstring(words))

	off := checkMetal3(t, "{nodeReuse: false}", "new")
	g.Expect(off.fault).To(BeZero())
	g.Expect(off.warning).To(BeZero())
}
