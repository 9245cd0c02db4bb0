package action

import (
	"net/netip"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

var memberAddresses = []netip.Addr{netip.MustParseAddr("192.0.2.1")}

// changes tells whether work, for the cluster "db", writes the object.
func changes(t *testing.T, object client.Object, work func(editor.Editor, *inventory.Objects)) bool {
	api := fake.NewClientBuilder().WithScheme(inventory.NewScheme()).WithObjects(object).Build()
	etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "db"}}
	before := object.GetResourceVersion()
	e := editor.Editor{Client: api, Reader: inventory.Reader{Cache: api, Live: api}, Freshness: &inventory.Freshness{}}
	work(e, &inventory.Objects{Etcd: etcd, ClusterName: "prod"})
	NewWithT(t).Expect(api.Get(t.Context(), client.ObjectKeyFromObject(object), object)).To(Succeed())
	return object.GetResourceVersion() != before
}

func TestOnlyAServiceThatIsMeantForEtcdIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		port, label string
		selector    map[string]string
		ours        bool
	}{
		"declared for it":       {port: clientPortName, ours: true},
		"taken by the release":  {port: "client", label: "db", ours: true},
		"of an external server": {port: "postgres"},
		"of another cluster":    {port: clientPortName, label: "other"},
		"of Pods":               {port: clientPortName, selector: map[string]string{"app": "etcd"}},
	} {
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone, Selector: c.selector, Ports: []corev1.ServicePort{{Name: c.port}},
		}}
		if c.label != "" {
			service.Labels = map[string]string{etcdv1.EtcdClusterLabel: c.label}
		}
		g := NewWithT(t)
		g.Expect(changes(t, service, func(e editor.Editor, o *inventory.Objects) {
			g.Expect(keepService(t.Context(), e, o, "db", memberAddresses)).To(Equal(c.ours), name)
		})).To(Equal(c.ours), name)
	}
}

func TestOnlyOurEndpointSlicesAreWritten(t *testing.T) {
	owner := []metav1.OwnerReference{{APIVersion: etcdv1.GroupVersion.String(), Kind: inventory.EtcdClusterKind, Name: "db"}}
	for name, c := range map[string]struct {
		metadata metav1.ObjectMeta
		ours     bool
	}{
		"ours":               {metav1.ObjectMeta{Labels: map[string]string{etcdv1.EtcdClusterLabel: "db"}}, true},
		"ours, less labels":  {metav1.ObjectMeta{OwnerReferences: owner}, true},
		"a user's":           {metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: "db"}}, false},
		"of another cluster": {metav1.ObjectMeta{Labels: map[string]string{etcdv1.EtcdClusterLabel: "other"}}, false},
	} {
		slice, g := &discoveryv1.EndpointSlice{ObjectMeta: c.metadata}, NewWithT(t)
		slice.Name = "db-ipv4"
		g.Expect(changes(t, slice, func(e editor.Editor, o *inventory.Objects) {
			g.Expect(keepSlice(t.Context(), e, o, "db", discoveryv1.AddressTypeIPv4, memberAddresses) == nil).To(Equal(c.ours), name)
		})).To(Equal(c.ours), name)
		if c.ours {
			g.Expect(slice.Labels).To(HaveKeyWithValue(discoveryv1.LabelServiceName, "db"), name)
		}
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
