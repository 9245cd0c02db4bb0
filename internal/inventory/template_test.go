package inventory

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
func checkMetal3(t *testing.T, spec string, madeFrom ...string) TemplateCheck {
	template := foreign(t, "kind: Metal3MachineTemplate, metadata: {namespace: ns, name: new}, spec: "+spec)
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(template.GroupVersionKind(), meta.RESTScopeNamespace)
	api := fake.NewClientBuilder().WithScheme(NewScheme()).WithRESTMapper(mapper).WithObjects(template).Build()

	names := metav1.ObjectMeta{Namespace: "ns", Name: "c", Generation: 1}
	o := &Objects{Etcd: &etcdv1.EtcdadmCluster{ObjectMeta: names}, Cluster: &clusterv1.Cluster{ObjectMeta: names}}
	o.Etcd.Spec.InfrastructureTemplate = corev1.ObjectReference{APIVersion: template.GetAPIVersion(), Kind: template.GetKind(), Name: "new"}
	for _, name := range madeFrom {
		from := fmt.Sprintf("%s/%s/%s", template.GetAPIVersion(), template.GetKind(), name)
		o.Machines = append(o.Machines, &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{etcdv1.TemplateAnnotation: from}}})
	}
	check, _ := Reader{Cache: api, Live: api, Mapper: mapper}.CheckTemplate(t.Context(), o, TemplateCheck{})
	return check
}

func TestNodeReuseIsRefusedOnlyWhereNothingRunsOnIt(t *testing.T) {
	g := NewWithT(t)
	const words = "Metal3MachineTemplate new has spec.nodeReuse"
	g.Expect(checkMetal3(t, "{nodeReuse: true}").Fault.Message).To(ContainSubstring(words))
	g.Expect(checkMetal3(t, "{nodeReuse: true}", "old").Fault.Message).To(ContainSubstring(words))

	running := checkMetal3(t, "{nodeReuse: true}", "old", "new")
	g.Expect(running.Fault).To(BeZero())
	g.Expect(running.Warning.Reason).To(BeEquivalentTo("NodeReuse"))
	g.Expect(running.Warning.Message).To(ContainSubstring(words))

	off := checkMetal3(t, "{nodeReuse: false}", "new")
	g.Expect(off.Fault).To(BeZero())
	g.Expect(off.Warning).To(BeZero())
}
