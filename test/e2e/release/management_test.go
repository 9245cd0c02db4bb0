package release_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cluster-api/util/contract"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// management is a lab as a management cluster that has Cluster API and nothing of this provider.
type management struct {
	*lab.Lab
	user *user
	// namespace is where the provider is installed.
	namespace string
}

func startManagement(t *testing.T, start func(context.Context) (*lab.Lab, error)) *management {
	t.Helper()
	l, err := start(bounded(t))
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			l.Keep()
		}
		must(t, l.Close())
	})
	output(t, exec.Command(filepath.Join(l.Tools(), "kubectl"), "--kubeconfig", l.Admin.Kubeconfig, "--cache-dir", t.TempDir(),
		"delete", "--ignore-not-found", "-k", filepath.Join(l.Checkout, "config", "crd")))
	m := &management{Lab: l}
	// clusterctl takes cert-manager to be installed if it can create these kinds.
	for _, kind := range []string{"Issuer", "Certificate"} {
		m.install(t, schemaless(schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: kind}))
	}
	return m
}

func (m *management) initialise(t *testing.T, namespace string) {
	t.Helper()
	m.namespace = namespace
	args := []string{"init", "--core", "cluster-api:" + m.user.coreVersion, "--bootstrap", "-", "--control-plane", "-", "--infrastructure", "etcd:" + firstVersion}
	if namespace != lab.ManagerNamespace {
		args = append(args, "--target-namespace", namespace)
	}
	output(t, m.clusterctl(args...))
}

func (m *management) clusterctl(args ...string) *exec.Cmd {
	return m.user.command(m.Admin.Kubeconfig, "clusterctl", args...)
}

func (m *management) kubectl(args ...string) *exec.Cmd {
	return m.user.command(m.Admin.Kubeconfig, "kubectl", args...)
}

func (m *management) apply(t *testing.T, manifest string, flags ...string) {
	t.Helper()
	output(t, m.applyCommand(manifest, flags...))
}

func (m *management) applyCommand(manifest string, flags ...string) *exec.Cmd {
	cmd := m.kubectl(append([]string{"apply", "--validate=strict", "-f", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(manifest)
	return cmd
}

func (m *management) newNamespace(t *testing.T) string {
	t.Helper()
	namespace, err := m.CreateNamespace(t.Context(), "test")
	must(t, err)
	return namespace
}

func (m *management) serves(kind schema.GroupVersionKind) bool {
	_, err := m.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	return err == nil
}

// install creates a CRD of one version, and waits until it is served.
func (m *management) install(t *testing.T, crd *apiextensionsv1.CustomResourceDefinition) {
	t.Helper()
	kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Kind: crd.Spec.Names.Kind}
	metav1.SetMetaDataLabel(&crd.ObjectMeta, "cluster.x-k8s.io/v1beta2", kind.Version)
	must(t, m.Create(t.Context(), crd))
	NewWithT(t).Eventually(m.serves).WithArguments(kind).Should(BeTrue())
}

// schemaless defines a kind that accepts any content.
func schemaless(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	name := contract.CalculateCRDName(kind.Group, kind.Kind)
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: strings.TrimSuffix(name, "."+kind.Group)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}
