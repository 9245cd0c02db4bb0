// Package admission_test runs the CRDs' rules and the EtcdadmConfig reconciler against a real API server.
package admission_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/pkg/errors"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

const (
	root = "../.."

	// These files are in Cluster API's module.
	clustersCRD      = "core/config/crd/bases/cluster.x-k8s.io_clusters.yaml"
	machinesCRD      = "core/config/crd/bases/cluster.x-k8s.io_machines.yaml"
	controlPlanesCRD = "controlplane/kubeadm/config/crd/bases/controlplane.cluster.x-k8s.io_kubeadmcontrolplanes.yaml"
)

var (
	scheme = runtime.NewScheme()
	server *rest.Config
	// api reads without a cache, and has unknown fields refused as kubectl does.
	api client.Client
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	if err := withServer(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServer(run func()) (err error) {
	kinds := runtime.NewSchemeBuilder(
		autoscalingv1.AddToScheme, corev1.AddToScheme, apiextensionsv1.AddToScheme,
		clusterv1.AddToScheme, controlplanev1.AddToScheme, bootstrapv1.AddToScheme, etcdv1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	env := newEnvironment()
	for _, file := range []string{clustersCRD, machinesCRD} {
		crd, err := clusterAPICRD(file, clusterv1.GroupVersion.Version)
		if err != nil {
			return err
		}
		env.CRDs = append(env.CRDs, crd)
	}

	defer func() { _ = env.Stop() }()
	if server, err = env.Start(); err != nil {
		return errors.Wrap(err, "starting the API server, which make test builds and KUBEBUILDER_ASSETS can replace")
	}
	plain, err := client.New(server, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	api = client.WithFieldValidation(plain, metav1.FieldValidationStrict)
	run()
	return nil
}

// newEnvironment is an API server with our CRDs, not yet started.
func newEnvironment() *envtest.Environment {
	env := &envtest.Environment{
		UseExistingCluster:    new(false),
		CRDDirectoryPaths:     []string{root + "/config/crd/bases"},
		ErrorIfCRDPathMissing: true,
		// The default, 20 s, is too short beside other tests on two cores.
		ControlPlaneStartTimeout: 2 * time.Minute,
	}
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		env.ControlPlane.GetAPIServer().Path = root + "/bin/tools/kube-apiserver"
		env.ControlPlane.Etcd = &envtest.Etcd{Path: root + "/bin/tools/etcd-3.6/etcd"}
	}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	return env
}

// clusterAPICRD returns a CRD with one version alone, which needs no conversion webhook.
func clusterAPICRD(file, version string) (*apiextensionsv1.CustomResourceDefinition, error) {
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/cluster-api").Output()
	if err != nil {
		return nil, errors.Wrap(err, "finding Cluster API's module")
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), file))
	if err != nil {
		return nil, err
	}
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.Unmarshal(text, crd); err != nil {
		return nil, err
	}
	for _, v := range crd.Spec.Versions {
		if v.Name == version {
			v.Storage = true
			crd.Spec.Versions = []apiextensionsv1.CustomResourceDefinitionVersion{v}
			return crd, nil
		}
	}
	return nil, errors.Errorf("%s has no version %s", file, version)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNamespace(t *testing.T) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	must(t, api.Create(t.Context(), namespace))
	return namespace.Name
}

// object keeps a manifest as it is written: the Go types would drop unknown fields and add empty ones.
func object(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	must(t, yaml.UnmarshalStrict([]byte(manifest), u))
	return u
}

// expectVerdict wants err to be nil if there are no phrases, and to hold each of them otherwise.
func expectVerdict(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if len(phrases) == 0 {
		must(t, err)
	}
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want a refusal that says %q, got: %v", phrase, err)
		}
	}
}
