package admission_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

var errDown = errors.New("the webhook is down")

// leftover makes a config without a Machine, as a crash leaves one.
func (n *tenant) leftover(name, template, revision string) *unstructured.Unstructured {
	n.t.Helper()
	return n.create("apiVersion: %s, kind: EtcdadmConfig, metadata: {name: %s, labels: {%s: prod-etcd}, annotations: {%s: %q, %s: %q}}, spec: {%s}",
		bootstrapv1.GroupVersion, name, etcdv1.EtcdClusterLabel, etcdv1.TemplateAnnotation, template, etcdv1.RevisionAnnotation, revision, release)
}

// forceAway deletes a Machine as if somebody had taken its finalizer off.
func (n *tenant) forceAway(machine *unstructured.Unstructured) {
	n.t.Helper()
	must(n.t, n.api.Patch(n.t.Context(), machine, mergePatch(`{"metadata":{"finalizers":null}}`)))
	must(n.t, n.api.Delete(n.t.Context(), machine))
}

func TestALeftoverTakesOnlyItsOwnInfraMachineAlong(t *testing.T) {
	n := newTenant(t)
	etcd, other := n.soundCluster("prod"), n.soundCluster("other")
	n.settle(etcd)
	n.settle(other)

	// The predecessor names an InfraMachine otherwise than its Machine.
	marks := "labels: {" + etcdv1.EtcdClusterLabel + ": prod-etcd}, annotations: {" + clusterv1.TemplateClonedFromGroupKindAnnotation + ": ToyMachineTemplate.infrastructure.cluster.x-k8s.io}"
	inUse := n.create("apiVersion: %s, kind: ToyMachine, metadata: {name: in-use, %s, ownerReferences: [{apiVersion: %s, kind: Machine, name: a, uid: a, controller: true}]}",
		toys, marks, clusterv1.GroupVersion)
	ours := n.create("apiVersion: %s, kind: ToyMachine, metadata: {name: ours, %s}", toys, marks)
	ca := n.reread(object(t, "{apiVersion: v1, kind: Secret, metadata: {name: prod-managed-etcd, namespace: "+n.namespace+"}}"))
	n.forceAway(&n.machines(other)[0])
	othersLeftover := n.list(toys, "ToyMachine", client.MatchingLabels{etcdv1.EtcdClusterLabel: "other-etcd"})[0]
	must(t, n.api.DeleteAllOf(t.Context(), &bootstrapv1.EtcdadmConfig{}, client.InNamespace(n.namespace), client.MatchingLabels{etcdv1.EtcdClusterLabel: "other-etcd"}))

	bystanders := []*unstructured.Unstructured{
		n.toy("ToyIdentity", n.namespace), n.toy("GlobalMachine", n.namespace+"-global"), n.toy("ToyCluster", "prod"), n.toy("ToyMachine", "worker"),
		n.create("apiVersion: v1, kind: Secret, metadata: {name: password}"), ca, inUse, &othersLeftover,
	}
	for _, object := range append(bystanders, ours) {
		apiVersion := object.GetAPIVersion()
		if apiVersion == "v1" {
			apiVersion = "/v1"
		}
		n.leftover(object.GetName(), apiVersion+"/"+object.GetKind()+"Template/a", "earlier")
	}
	n.settle(etcd)
	n.expectUntouched(bystanders...)
	n.Expect(n.reread(ours)).To(BeNil())
	n.Expect(n.list(bootstrapv1.GroupVersion.String(), "EtcdadmConfig")).To(HaveLen(1))
}

func TestAMachineIsNotMadeOnAnothersInfraMachine(t *testing.T) {
	n := newTenant(t)
	etcd := n.soundCluster("prod")
	n.settle(etcd)
	worker := n.toy("ToyMachine", "worker")
	n.leftover("worker", toys+"/ToyMachineTemplate/prod", n.machines(etcd)[0].GetAnnotations()[etcdv1.RevisionAnnotation])
	must(t, n.api.Patch(t.Context(), etcd, mergePatch(`{"spec":{"replicas":3}}`)))
	n.settle(etcd)
	n.expectUntouched(worker)
	n.Expect(n.machines(etcd)).To(HaveLen(3))
	for _, m := range n.machines(etcd) {
		n.Expect(m.GetName()).NotTo(Equal("worker"))
	}
}

func TestALeftoverThatCannotBeReadIsNotUsedAgain(t *testing.T) {
	n := newTenant(t)
	etcd := n.soundCluster("prod")
	n.settle(etcd)
	host := &n.list(toys, "ToyMachine")[0]
	must(t, n.api.Patch(t.Context(), host, mergePatch(`{"spec":{"providerID":"toy://running"}}`)))
	n.forceAway(&n.machines(etcd)[0])

	n.intercept(interceptor.Funcs{Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
		if o.GetObjectKind().GroupVersionKind().Kind == "ToyMachine" && key.Name == host.GetName() {
			return errDown
		}
		return c.Get(ctx, key, o, options...)
	}})
	n.settle(etcd)
	n.Expect(n.machines(etcd)).To(BeEmpty())
	n.Expect(n.condition(etcd, etcdv1.ProgressingCondition)).To(ContainSubstring(errDown.Error()))

	n.intercept(interceptor.Funcs{})
	n.Eventually(func() int { n.settle(etcd); return len(n.machines(etcd)) }).Should(Equal(1))
	n.Expect(n.reread(host)).To(BeNil())
}

func TestOnlyANamespacedMachineTemplateIsUsed(t *testing.T) {
	for kind, words := range map[string]string{
		"GlobalMachineTemplate": "cluster-scoped", "HalfMachineTemplate": "cluster-scoped", "ToyClusterTemplate": "is no machine template",
	} {
		t.Run(kind, func(t *testing.T) {
			n := newTenant(t)
			template, etcd := n.toy(kind, n.namespace), n.cluster(n.namespace, kind, "", "")
			n.settle(etcd)
			n.Expect(n.condition(etcd, etcdv1.BlockedCondition)).To(MatchRegexp("^True TemplateUnusable: spec.infrastructureTemplate: .*" + words))
			n.expectUntouched(template)
			n.Expect(n.list(toys, kind[:len(kind)-len("Template")], client.MatchingLabels{etcdv1.EtcdClusterLabel: etcd.GetName()})).To(BeEmpty())
		})
	}
}

func TestATemplateDoesNotChooseTheKindThatIsMade(t *testing.T) {
	n := newTenant(t)
	n.create("apiVersion: %s, kind: ToyMachineTemplate, metadata: {name: prod}, spec: {template: {kind: ToyIdentity}}", toys)
	etcd := n.cluster("prod", "ToyMachineTemplate", "", "")
	n.settle(etcd)
	n.Expect(n.list(toys, "ToyIdentity", client.MatchingLabels{etcdv1.EtcdClusterLabel: etcd.GetName()})).To(BeEmpty())
	n.Expect(n.list(toys, "ToyMachine")).To(HaveLen(1))
}

func TestATemplateThatCannotBeGivenItsOwnerIsReported(t *testing.T) {
	n := newTenant(t)
	etcd := n.soundCluster("prod")
	n.intercept(interceptor.Funcs{Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, options ...client.PatchOption) error {
		if o.GetObjectKind().GroupVersionKind().Kind == "ToyMachineTemplate" {
			return errDown
		}
		return c.Patch(ctx, o, patch, options...)
	}})
	n.settle(etcd)
	n.Expect(n.machines(etcd)).To(HaveLen(1), "it holds nothing else up")
	n.Expect(n.events.Events).To(Receive(MatchRegexp("^Warning .*ToyMachineTemplate prod.*clusterctl move.*" + errDown.Error())))

	machine := &n.machines(etcd)[0]
	must(t, n.api.Status().Patch(t.Context(), machine, mergePatch(`{"status":{"nodeRef":{"name":"a"}}}`)))
	must(t, n.api.Patch(t.Context(), etcd, mergePatch(`{"metadata":{"annotations":{"`+etcdv1.PrepareMoveAnnotation+`":""}}}`)))
	n.settle(etcd)
	n.settle(etcd)
	n.Expect(n.condition(etcd, etcdv1.ReadyToMoveCondition)).To(HavePrefix("False"))

	n.intercept(interceptor.Funcs{})
	n.Eventually(func() string { n.settle(etcd); return n.condition(etcd, etcdv1.ReadyToMoveCondition) }).Should(HavePrefix("True"))
	n.Expect(n.list(toys, "ToyMachineTemplate")[0].GetOwnerReferences()).To(ConsistOf(HaveField("Kind", "Cluster")))
}

// The CA of the Cluster prod, and the Secret that API servers of the Cluster prod-managed trust, have one name.
func TestTheSecretsOfAnotherClusterAreLeftAlone(t *testing.T) {
	n := newTenant(t)
	n.settle(n.soundCluster("prod"))
	ca := n.reread(object(t, "{apiVersion: v1, kind: Secret, metadata: {name: prod-managed-etcd, namespace: "+n.namespace+"}}"))
	second := n.soundCluster("prod-managed")
	n.settle(second)
	n.expectUntouched(ca)
	n.Expect(n.condition(second, etcdv1.BlockedCondition)).To(HavePrefix("True InvalidCA: The Secret prod-managed-etcd belongs to the Cluster prod"))
}

func TestNothingIsDoneOnTheWordOfACachedSecret(t *testing.T) {
	n := newTenant(t)
	etcd := n.soundCluster("prod")
	n.settle(etcd)
	cached := &corev1.Secret{}
	must(t, n.api.Get(t.Context(), client.ObjectKey{Namespace: n.namespace, Name: "prod-managed-etcd"}, cached))
	n.reconciler.Client = interceptor.NewClient(n.api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
			if secret, is := o.(*corev1.Secret); is && key.Name == cached.Name {
				cached.DeepCopyInto(secret)
				return nil
			}
			return c.Get(ctx, key, o, options...)
		},
	})
	must(t, n.api.Patch(t.Context(), cached.DeepCopy(), mergePatch(`{"data":{"tls.key":"anVuaw=="}}`)))
	must(t, n.api.Patch(t.Context(), etcd, mergePatch(`{"spec":{"replicas":3}}`)))
	n.settle(etcd)
	n.Expect(n.machines(etcd)).To(HaveLen(1))
	n.Expect(n.condition(etcd, etcdv1.BlockedCondition)).To(HavePrefix("True InvalidCA"))
}

// Cluster API keeps a kubeconfig in a Secret of the same type, key and label as user data.
func TestAKubeconfigIsNotTakenForUserData(t *testing.T) {
	s := newSite(t)
	config := s.newConfig()
	config.Name = "prod-kubeconfig"
	s.create(&corev1.Secret{ObjectMeta: s.named(config.Name), Type: clusterv1.ClusterSecretType, Data: map[string][]byte{"value": []byte("kind: Config")}})
	s.create(config)
	s.expectPass(config, "PATCH etcdadmconfigs/prod-kubeconfig/status")
	s.await(config, "Ready", "^False DataSecretConflict")
}
