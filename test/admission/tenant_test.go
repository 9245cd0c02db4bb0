package admission_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
)

// No controller serves these kinds, so no Machine gets an address, and no host is ever dialled.
const toys = "infrastructure.cluster.x-k8s.io/v1"

func installToys(config *rest.Config) error {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for scope, kinds := range map[apiextensionsv1.ResourceScope][]string{
		apiextensionsv1.NamespaceScoped: {"ToyMachineTemplate", "ToyMachine", "ToyClusterTemplate", "ToyCluster", "HalfMachineTemplate"},
		apiextensionsv1.ClusterScoped:   {"GlobalMachineTemplate", "GlobalMachine", "HalfMachine", "ToyIdentity"},
	} {
		for _, kind := range kinds {
			group, version, _ := strings.Cut(toys, "/")
			crd := &apiextensionsv1.CustomResourceDefinition{Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: group, Scope: scope, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: strings.ToLower(kind) + "s"},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: version, Served: true, Storage: true,
					Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
				}},
			}}
			crd.Name = crd.Spec.Names.Plural + "." + group
			crds = append(crds, crd)
		}
	}
	controlPlanes, err := clusterAPICRD(controlPlanesCRD, clusterv1.GroupVersion.Version)
	if err == nil {
		_, err = envtest.InstallCRDs(config, envtest.CRDInstallOptions{CRDs: append(crds, controlPlanes), MaxTime: time.Minute})
	}
	return err
}

var toysInstalled = sync.OnceValue(func() error { return installToys(server) })

// tenant is a namespace, and a reconciler of EtcdadmClusters that the test turns.
type tenant struct {
	*gomega.WithT
	t          *testing.T
	namespace  string
	api        client.WithWatch
	reconciler *controllers.Reconciler
	events     *events.FakeRecorder
}

func newTenant(t *testing.T) *tenant {
	t.Parallel()
	must(t, toysInstalled())
	return tenantOf(t, server, newNamespace(t))
}

func tenantOf(t *testing.T, config *rest.Config, namespace string) *tenant {
	direct, err := client.NewWithWatch(config, client.Options{Scheme: controllers.NewScheme()})
	must(t, err)
	n := &tenant{WithT: gomega.NewWithT(t), t: t, namespace: namespace, api: direct, events: events.NewFakeRecorder(1000)}
	n.SetDefaultEventuallyTimeout(time.Minute)
	n.reconciler = &controllers.Reconciler{Client: direct, APIReader: direct, Recorder: n.events, Network: controllers.DirectNetwork{}}
	t.Cleanup(n.reconciler.Close)
	return n
}

// intercept comes between the reconciler and the API server.
func (n *tenant) intercept(funcs interceptor.Funcs) {
	n.reconciler.Client = interceptor.NewClient(n.api, funcs)
	n.reconciler.APIReader = n.reconciler.Client
}

// create takes the fields of a manifest in flow style.
func (n *tenant) create(fields string, args ...any) *unstructured.Unstructured {
	n.t.Helper()
	created := object(n.t, "{"+fmt.Sprintf(fields, args...)+"}")
	created.SetNamespace(n.namespace)
	must(n.t, n.api.Create(n.t.Context(), created))
	return created
}

func (n *tenant) toy(kind, name string) *unstructured.Unstructured {
	n.t.Helper()
	return n.create("apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {template: {spec: {}}}", toys, kind, name)
}

// cluster makes a Cluster, and its EtcdadmCluster from the template of the same name. The fields go into their specs.
func (n *tenant) cluster(name, templateKind, clusterFields, etcdFields string) *unstructured.Unstructured {
	n.t.Helper()
	n.create("apiVersion: %s, kind: Cluster, metadata: {name: %s}, spec: {paused: false, %s}", clusterv1.GroupVersion, name, clusterFields)
	return n.create("apiVersion: %s, kind: EtcdadmCluster, metadata: {name: %s-etcd}, spec: {%s, infrastructureTemplate: {apiVersion: %s, kind: %s, name: %[2]s}, %[6]s}",
		etcdv1.GroupVersion, name, configSpec, toys, templateKind, etcdFields)
}

func (n *tenant) soundCluster(name string) *unstructured.Unstructured {
	n.t.Helper()
	n.toy("ToyMachineTemplate", name)
	return n.cluster(name, "ToyMachineTemplate", "", "")
}

func (n *tenant) pass(ctx context.Context, etcd client.Object) (ctrl.Result, error) {
	return n.reconciler.Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(etcd)})
}

// settle makes passes until one finds nothing to do.
func (n *tenant) settle(etcd client.Object) {
	n.t.Helper()
	n.Eventually(func() (time.Duration, error) {
		result, err := n.pass(n.t.Context(), etcd)
		return result.RequeueAfter, err
	}).Should(gomega.BeNumerically(">", time.Millisecond))
}

// reread returns nil for an object that is gone.
func (n *tenant) reread(object *unstructured.Unstructured) *unstructured.Unstructured {
	n.t.Helper()
	now := object.DeepCopy()
	if err := n.api.Get(n.t.Context(), client.ObjectKeyFromObject(object), now); err != nil {
		must(n.t, client.IgnoreNotFound(err))
		return nil
	}
	return now
}

func (n *tenant) expectUntouched(objects ...*unstructured.Unstructured) {
	n.t.Helper()
	for _, object := range objects {
		if now := n.reread(object); now == nil || now.GetResourceVersion() != object.GetResourceVersion() {
			n.t.Errorf("the %s %s was changed or deleted", object.GetKind(), object.GetName())
		}
	}
}

// condition returns "status reason: message", also of an object that its Go type cannot hold.
func (n *tenant) condition(object *unstructured.Unstructured, kind string) string {
	n.t.Helper()
	all, _, _ := unstructured.NestedSlice(n.reread(object).Object, "status", "conditions")
	for _, entry := range all {
		if c := entry.(map[string]any); c["type"] == kind {
			return fmt.Sprintf("%s %s: %s", c["status"], c["reason"], c["message"])
		}
	}
	return "absent"
}

func (n *tenant) list(apiVersion, kind string, options ...client.ListOption) []unstructured.Unstructured {
	n.t.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(apiVersion)
	list.SetKind(kind + "List")
	must(n.t, n.api.List(n.t.Context(), list, append(options, client.InNamespace(n.namespace))...))
	return list.Items
}

func (n *tenant) machines(etcd client.Object) []unstructured.Unstructured {
	n.t.Helper()
	return n.list(clusterv1.GroupVersion.String(), "Machine", client.MatchingLabels{etcdv1.EtcdClusterLabel: etcd.GetName()})
}

func (n *tenant) patchStatus(object *unstructured.Unstructured, fields string) {
	n.t.Helper()
	must(n.t, n.api.Status().Patch(n.t.Context(), object, mergePatch(`{"status":{`+fields+`}}`)))
}

func (n *tenant) await(object *unstructured.Unstructured, kind, pattern string) {
	n.t.Helper()
	n.Eventually(func() string { return n.condition(object, kind) }, time.Minute, 50*time.Millisecond).Should(gomega.MatchRegexp(pattern))
}
