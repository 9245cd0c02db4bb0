package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	secretYAML = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: keys\nstringData:\n  motd: |\n    blåbær\n    hunter2\n"
	etcdYAML   = "apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1\nkind: EtcdadmCluster\nmetadata:\n  name: prod\nspec:\n  replicas: 3\n"
	secretJSON = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"motd": "blåbær\nhunter2\n"}}`
	etcdJSON   = `{"apiVersion": "etcdcluster.cluster.x-k8s.io/v1beta1", "kind": "EtcdadmCluster", "metadata": {"name": "prod"}, "spec": {"replicas": 3}}`
)

func listOf(items ...string) string {
	return `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(items, ", ") + "]}"
}

func readManifest(t *testing.T, text string) ([]*unstructured.Unstructured, error) {
	path := filepath.Join(t.TempDir(), "manifest")
	NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return manifest{path: path}.objects()
}

func TestWhatKubectlReadsGivesTheSameObjects(t *testing.T) {
	want := []*unstructured.Unstructured{
		{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "keys"}, "stringData": map[string]any{"motd": "blåbær\nhunter2\n"}}},
		{Object: map[string]any{
			"apiVersion": "etcdcluster.cluster.x-k8s.io/v1beta1", "kind": "EtcdadmCluster",
			"metadata": map[string]any{"name": "prod"}, "spec": map[string]any{"replicas": int64(3)},
		}},
	}
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
			return encoded
		}
	}
	for form, text := range map[string]string{
		"documents":           secretYAML + "---\n" + etcdYAML,
		"empty documents":     "---\n# a comment\n---\n" + secretYAML + "--- # another\n\n---\n" + etcdYAML + "---\n",
		"a null document":     secretYAML + "---\nnull\n---\n" + etcdYAML,
		"JSON objects":        secretJSON + "\n" + etcdJSON + "\n",
		"a JSON null":         secretJSON + "\nnull\n" + etcdJSON + "\n",
		"JSON and then YAML":  secretJSON + "\n---\n" + etcdYAML,
		"a List":              listOf(secretJSON, etcdJSON),
		"a List in YAML":      "apiVersion: v1\nkind: List\nitems:\n- " + secretJSON + "\n- " + etcdJSON + "\n",
		"a list of one kind":  secretJSON + strings.NewReplacer(`"v1"`, `"etcdcluster.cluster.x-k8s.io/v1beta1"`, `"List"`, `"EtcdadmClusterList"`).Replace(listOf(`{"metadata": {"name": "prod"}, "spec": {"replicas": 3}}`)),
		"an empty List first": listOf() + listOf(secretJSON, etcdJSON),
	} {
		for saving, save := range map[string]func(string) string{
			"plain":    func(text string) string { return text },
			"BOM":      func(text string) string { return "\ufeff" + text },
			"CRLF":     strings.NewReplacer("\n", "\r\n").Replace,
			"UTF-16LE": utf16(unicode.LittleEndian),
			"UTF-16BE": utf16(unicode.BigEndian),
		} {
			t.Run(form+", "+saving, func(t *testing.T) { NewWithT(t).Expect(readManifest(t, save(text))).To(Equal(want)) })
		}
	}
}

func TestWhatKubectlRefusesIsNamedAndNotQuoted(t *testing.T) {
	for fault, c := range map[string]struct{ text, words string }{
		"no kind":               {strings.Replace(secretYAML, "kind: Secret\n", "", 1), "document 2 is not a Kubernetes object"},
		"no kind in a List":     {listOf(strings.Replace(secretJSON, `"kind": "Secret", `, "", 1)), "document 2"},
		"a List in a List":      {listOf(listOf(secretJSON)), "document 2 has a List in a List"},
		"only text":             {"hunter2\n", "document 2 is not a Kubernetes object"},
		"bad YAML":              {secretYAML + "more: [\n", "document 2"},
		"a number for label":    {strings.Replace(secretYAML, "name: keys", "labels: {tier: 1}", 1), "metadata.labels"},
		"only carriage returns": {strings.ReplaceAll("---\n"+secretYAML, "\n", "\r"), "LF or CRLF"},
		"too large":             {strings.Repeat("#", maxManifestBytes), "more than 16 MiB"},
	} {
		t.Run(fault, func(t *testing.T) {
			_, err := readManifest(t, etcdYAML+"---\n"+c.text)
			NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring(c.words), Not(ContainSubstring("hunter2")))))
		})
	}
}
