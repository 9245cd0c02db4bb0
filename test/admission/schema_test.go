package admission_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

type props = apiextensionsv1.JSONSchemaProps

// ourCRDs returns a new copy each time.
func ourCRDs(t *testing.T) []*apiextensionsv1.CustomResourceDefinition {
	options := envtest.CRDInstallOptions{Paths: []string{root + "/config/crd/bases"}, ErrorIfPathMissing: true}
	must(t, envtest.ReadCRDFiles(&options))
	return options.CRDs
}

// walk visits a schema and all below it. In a path "0" stands for an item, and "key" for an entry of a map.
func walk(s *props, path []string, visit func(*props, []string)) {
	visit(s, path)
	for name, property := range s.Properties {
		walk(&property, slices.Concat(path, []string{name}), visit)
		s.Properties[name] = property
	}
	if s.Items != nil {
		walk(s.Items.Schema, slices.Concat(path, []string{"0"}), visit)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		walk(s.AdditionalProperties.Schema, slices.Concat(path, []string{"key"}), visit)
	}
}

// nest puts a value in JSON at a path.
func nest(path []string, value string) string {
	for _, name := range slices.Backward(path) {
		if name == "0" {
			value = "[" + value + "]"
		} else {
			value = fmt.Sprintf("{%q:%s}", name, value)
		}
	}
	return value
}

// endless would take Go minutes to read.
const endless = `"1e-999999999"`

// valuesFor returns the values to try in a field, and those that the release took there and that must stay valid.
func valuesFor(t *testing.T, s *props) (odd, valid []string) {
	odd = []string{`"text"`, `7`, `true`, `[]`, `["text"]`, `{}`}
	numbers := []string{
		`2147483647`, `2147483648`, `-2147483649`, `3000000000`, `9223372036854775807`, `9223372036854775808`, `-9223372036854775809`,
		`1.0`, `1e2`, `1.5`, `1.0000000000001`, `3e9`, `1e19`, `1e30`, `-0.0`, `"1"`,
	}
	switch {
	case s.XIntOrString:
		return slices.Concat(odd, numbers, []string{`"1e1.5"`, `"1e.5"`, `"1e1."`, `"1e99999999999999999999"`, endless, `"1K"`, `"."`, `""`}),
			[]string{`0`, `8589934592`, `"8Gi"`, `"1.5G"`, `"+.5Ei"`, `"1e9"`, `"1E-100"`, `"100000000000000000000000"`}
	case s.Type == "integer" || s.Type == "number":
		return append(odd, numbers...), []string{`1`}
	case s.Format == "date-time":
		for _, clock := range []string{
			"t10:00:00z", "T10:00:00z", "t10:00:00Z", "T10:00:00", "T10:00:00Zt", "T10:00:00ZTea", "T10:00:00x5Z", "T10:00:001234Z", `T10:00:00Z\n`,
			"T10:00:00+25:00", "T10:00:00-00:61", "T10:00:00+99:99", "T24:00:00Z", "T23:59:60Z", " 10:00:00Z", "",
		} {
			odd = append(odd, `"2026-12-27`+clock+`"`)
		}
		return append(odd, `"2026-02-30T10:00:00Z"`, `"10000-01-01T10:00:00Z"`, `""`), []string{
			`"2026-12-27T10:00:00Z"`, `"2026-12-27T10:00:00.123456789012+05:30"`, `"2026-12-27T10:00:00,5-24:60"`, `"0000-01-01T00:00:00Z"`,
		}
	case s.Format != "":
		t.Fatalf("add values for the format %s", s.Format)
	}
	// A Go type may be narrower than a plain string, as a duration and bytes are. Then "text" shows it.
	return odd, nil
}

// Each CRD is copied to another group without the rules that tie fields together, so that one field can be sent alone.
// A copy accepts all that its original does.
func TestWhatIsAcceptedCanBeRead(t *testing.T) {
	t.Parallel()
	unlimited := rest.CopyConfig(server)
	unlimited.QPS = -1
	raw := discovery.NewDiscoveryClientForConfigOrDie(unlimited).RESTClient()
	for _, crd := range ourCRDs(t) {
		version := &crd.Spec.Versions[0]
		kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
		crd.Name, crd.Spec.Group, crd.Spec.Names.ShortNames = crd.Name+".test", crd.Spec.Group+".test", nil
		version.Subresources = nil
		walk(version.Schema.OpenAPIV3Schema, nil, func(s *props, _ []string) {
			s.Required, s.XValidations, s.XListType, s.XListMapKeys, s.MinItems = nil, nil, nil, nil, nil
			if s.Format == "int32" {
				s.Format = "" // older API servers ignore it
			}
		})
		_, err := envtest.InstallCRDs(server, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: time.Minute})
		must(t, err)

		// send returns what would be stored, or nil if that is refused.
		send := func(fields string) []byte {
			body := fmt.Sprintf(`{"apiVersion":"%s/%s","kind":%q,"metadata":{"name":"a"},%s`, crd.Spec.Group, kind.Version, kind.Kind, fields[1:])
			stored, err := raw.Post().AbsPath("apis", crd.Spec.Group, kind.Version, "namespaces/default", crd.Spec.Names.Plural).
				Param("dryRun", "All").SetHeader("Content-Type", "application/json").Body([]byte(body)).DoRaw(t.Context())
			if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
				return nil
			}
			must(t, err)
			return stored
		}
		reads := func(document []byte) bool {
			object, err := scheme.New(kind)
			must(t, err)
			return json.Valid(document) && !strings.Contains(string(document), endless) && kjson.Unmarshal(document, object) == nil
		}
		var fields int
		walk(version.Schema.OpenAPIV3Schema, nil, func(s *props, path []string) {
			if len(path) == 0 || slices.Contains([]string{"apiVersion", "kind", "metadata"}, path[0]) {
				return
			}
			fields++
			odd, valid := valuesFor(t, s)
			for _, value := range odd {
				if sent := nest(path, value); !reads([]byte(sent)) {
					if stored := send(sent); stored != nil && !reads(stored) {
						t.Errorf("%s %s: %s is accepted, and cannot be read", kind.Kind, strings.Join(path, "."), value)
					}
				}
			}
			for _, value := range valid {
				if stored := send(nest(path, value)); stored == nil || !reads(stored) {
					t.Errorf("%s %s: %s is refused, or cannot be read", kind.Kind, strings.Join(path, "."), value)
				}
			}
		})
		if t.Logf("%s has %d fields", kind.Kind, fields); fields < 10 {
			t.Errorf("the walk has missed most of %s", kind.Kind)
		}
	}
}
