package inventory

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/view"
)

var prod = client.ObjectKey{Namespace: "ns", Name: "prod"}

func metaOf(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: prod.Namespace, Name: name, Labels: map[string]string{etcdv1.EtcdClusterLabel: prod.Name}}
}

// readerOf has the EtcdadmCluster prod and the other objects, and serves the kind Host.
func readerOf(others ...client.Object) Reader {
	etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metaOf(prod.Name)}
	etcd.UID, etcd.Spec.ClusterName = "uid", prod.Name
	etcd.Spec.InfrastructureTemplate = corev1.ObjectReference{APIVersion: "example.com/v1", Kind: "HostTemplate", Name: "t"}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Host"}, meta.RESTScopeNamespace)
	api := fake.NewClientBuilder().WithScheme(NewScheme()).WithObjects(etcd).WithObjects(others...).Build()
	return Reader{Cache: api, Live: api, Mapper: mapper}
}

func TestWhenTheCacheIsNotBelieved(t *testing.T) {
	for name, test := range map[string]struct {
		since  func(*Freshness)
		cached bool
	}{
		"nothing has happened":    {func(*Freshness) {}, true},
		"the manager has started": {func(f *Freshness) { *f = Freshness{} }, false},
		"it has written":          {(*Freshness).DistrustCache, false},
		"work was left undone":    {(*Freshness).RetrySoon, false},
		"the cache lacks the record": {func(f *Freshness) {
			f.WroteRecord(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}})
		}, false},
		"the name is another object's": {func(f *Freshness) { f.uid = "earlier" }, false},
	} {
		g, reader, f := NewWithT(t), readerOf(), &Freshness{}
		g.Expect(reader.ReadLive(t.Context(), prod, f)).To(HaveField("Cached()", false))
		test.since(f)
		g.Expect(reader.Read(t.Context(), prod, f)).To(HaveField("Cached()", test.cached), name)
		g.Expect(reader.Read(t.Context(), prod, f)).To(HaveField("Cached()", true), "after "+name)
	}
}

func TestWhatStopsACluster(t *testing.T) {
	cluster := func() *clusterv1.Cluster { return &clusterv1.Cluster{ObjectMeta: metaOf(prod.Name)} }
	paused := cluster()
	paused.Spec.Paused = new(true)
	rivals := &corev1.Secret{ObjectMeta: metaOf(hostconfig.AgentCASecretName(prod.Name))}
	rivals.Labels[etcdv1.EtcdClusterLabel] = "other"
	later := &corev1.ConfigMap{ObjectMeta: metaOf(RecordName(prod.Name)), Data: map[string]string{FormatKey: "2", RecordKey: "{}"}}
	for name, test := range map[string]struct {
		objects []client.Object
		fault   plan.Reason
		active  bool
	}{
		"nothing":                  {[]client.Object{cluster()}, "", true},
		"a pause":                  {[]client.Object{paused}, "", false},
		"no Cluster":               {nil, plan.ReasonClusterNotFound, true},
		"another EtcdadmCluster":   {[]client.Object{cluster(), rivals}, ReasonClusterTaken, true},
		"a later release's record": {[]client.Object{cluster(), later}, reasonRecordUnreadable, true},
	} {
		g := NewWithT(t)
		o, err := readerOf(test.objects...).ReadLive(t.Context(), prod, &Freshness{})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(o.Active()).To(Equal(test.active), name)
		g.Expect(o.Fault().Reason).To(Equal(test.fault), name)
		g.Expect(viewOf(o, time.Now(), view.Timers{}).Obstacle).To(Equal(o.Fault()), name)
	}
}

func TestALeftoverIsUsedOnceItMayHaveHadAHost(t *testing.T) {
	const ours = `kind: Host, metadata: {namespace: ns, name: a, labels: {` + etcdv1.EtcdClusterLabel + `: prod},
		annotations: {` + clusterv1.TemplateClonedFromGroupKindAnnotation + `: HostTemplate.example.com}}`
	for infra, used := range map[string]bool{
		"":                                false,
		ours:                              false,
		ours + ", spec: {providerID: it}": true,
		ours + ", status: {addresses: [{address: 192.0.2.1}]}": true,
		"kind: Host, metadata: {namespace: ns, name: a}":       true,
	} {
		config := &bootstrapv1.EtcdadmConfig{ObjectMeta: metaOf("a")}
		config.Annotations = map[string]string{etcdv1.TemplateAnnotation: "example.com/v1/HostTemplate/t"}
		objects := []client.Object{config}
		if infra != "" {
			objects = append(objects, foreign(t, infra))
		}
		g := NewWithT(t)
		o, err := readerOf(objects...).ReadLive(t.Context(), prod, &Freshness{})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(o.leftovers).To(ConsistOf(plan.Leftover{Name: "a", Used: used}), infra)
	}
}

func TestTheStageOfAClustersDeletion(t *testing.T) {
	for name, test := range map[string]struct {
		reason    string
		finalizer string
		workers   bool
		want      plan.Teardown
	}{
		"Cluster API has not seen it": {want: plan.AwaitWorkers},
		"a hook holds it":             {reason: clusterv1.ClusterDeletingWaitingForBeforeDeleteHookReason, want: plan.AwaitWorkers},
		"workers remain":              {reason: clusterv1.ClusterDeletingWaitingForWorkersDeletionReason, workers: true, want: plan.AwaitWorkers},
		"they are gone":               {reason: clusterv1.ClusterDeletingWaitingForWorkersDeletionReason, want: plan.Destroy},
		"it orphans":                  {reason: clusterv1.ClusterDeletingWaitingForWorkersDeletionReason, finalizer: metav1.FinalizerOrphanDependents, want: plan.Keep},
	} {
		o := &Objects{Etcd: &etcdv1.EtcdadmCluster{}, Cluster: &clusterv1.Cluster{}, Machines: []*clusterv1.Machine{{}}, workersRemain: test.workers}
		o.Cluster.DeletionTimestamp, o.Cluster.Finalizers = new(metav1.Now()), []string{test.finalizer}
		o.Etcd.OwnerReferences = []metav1.OwnerReference{o.ClusterRef()}
		if test.reason != "" {
			conditions.Set(o.Cluster, metav1.Condition{Type: clusterv1.ClusterDeletingCondition, Status: metav1.ConditionTrue, Reason: test.reason})
		}
		NewWithT(t).Expect(o.Lifecycle().Teardown()).To(Equal(test.want), name)
	}
}

func TestALeftoverThatCannotBeReadHoldsATeardown(t *testing.T) {
	config := &bootstrapv1.EtcdadmConfig{ObjectMeta: metaOf("a")}
	config.Annotations = map[string]string{etcdv1.TemplateAnnotation: "example.com/v1/HostTemplate/t"}
	g, reader := NewWithT(t), readerOf(config)
	reader.Live = interceptor.NewClient(reader.Live.(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			if object.GetObjectKind().GroupVersionKind().Kind == "Host" {
				return context.DeadlineExceeded
			}
			return c.Get(ctx, key, object)
		},
	})
	o, err := reader.ReadLive(t.Context(), prod, &Freshness{})
	g.Expect(err).NotTo(HaveOccurred())
	o.Cluster = &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}
	o.Etcd.OwnerReferences = []metav1.OwnerReference{o.ClusterRef()}
	g.Expect(viewOf(o, time.Now(), view.Timers{}).Teardown).To(Equal(plan.AwaitWorkers))
}
