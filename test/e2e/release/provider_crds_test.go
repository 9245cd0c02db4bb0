package release_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cluster-api/util/contract"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plane"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

const infrastructureGroup = "infrastructure.cluster.x-k8s.io"

func (m *management) crdFile(kind schema.GroupVersionKind) string {
	plural := strings.TrimSuffix(contract.CalculateCRDName(kind.Group, kind.Kind), "."+kind.Group)
	return filepath.Join(m.Tools(), "provider-crds", kind.Group+"_"+plural+".yaml")
}

// standInForMissingCRDs serves without a schema the infrastructure kinds whose CRDs are not at hand, and returns where
// those belong. It is only for the vSphere provider, whose CRDs make does not fetch.
func (m *management) standInForMissingCRDs(t *testing.T, objects []*unstructured.Unstructured) (missing []string) {
	t.Helper()
	for _, object := range objects {
		kind := object.GroupVersionKind()
		if _, err := os.Stat(m.crdFile(kind)); os.IsNotExist(err) && kind.Group == infrastructureGroup && !m.serves(kind) {
			m.install(t, schemaless(kind))
			missing = append(missing, m.crdFile(kind))
		}
	}
	return missing
}

// define has the API server serve a kind with its provider's own schema.
func (m *management) define(t *testing.T, kind schema.GroupVersionKind) {
	t.Helper()
	if m.serves(kind) {
		return
	}
	g, file := NewWithT(t), m.crdFile(kind)
	g.Expect(file).To(BeARegularFile(), "%s cannot be checked without its CRD: run make provider-crds", kind.Kind)
	objects, err := plane.ReadManifests(lab.Scheme, file)
	must(t, err)
	// One version needs no conversion webhook.
	crd := objects[0].(*apiextensionsv1.CustomResourceDefinition)
	crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name != kind.Version })
	g.Expect(crd.Spec.Versions).To(ConsistOf(And(HaveField("Served", true), HaveField("Deprecated", false))), "%s must serve %s", file, kind.Version)
	crd.Spec.Versions[0].Storage = true
	m.install(t, crd)
}

// testWrongField shows that the check which a flavor has passed can fail, for each of its infrastructure objects.
func testWrongField(t *testing.T, m *management, objects []*unstructured.Unstructured) {
	var manifest strings.Builder
	var refusals []string
	for i, object := range objects {
		kind := object.GroupVersionKind()
		if kind.Group != infrastructureGroup {
			continue
		}
		path := []string{"spec", fmt.Sprint("wrong", i)}
		if strings.HasSuffix(kind.Kind, "Template") {
			path = append([]string{"spec", "template"}, path...)
		}
		wrong := object.DeepCopy()
		must(t, unstructured.SetNestedField(wrong.Object, true, path...))
		must(t, json.NewEncoder(&manifest).Encode(wrong))
		refusals = append(refusals, fmt.Sprintf("unknown field %q", strings.Join(path, ".")))
	}
	g := NewWithT(t)
	g.Expect(refusals).NotTo(BeEmpty(), "the flavor has no infrastructure object to check")
	_, err := proc.Output(m.applyCommand(manifest.String(), "--dry-run=server"))
	for _, refusal := range refusals {
		g.Expect(err).To(MatchError(ContainSubstring(refusal)))
	}
}
