package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/oasdiff/oasdiff/checker"
	"github.com/oasdiff/oasdiff/diff"
	"github.com/oasdiff/oasdiff/load"
	"sigs.k8s.io/yaml"
)

// crd is the part of a CustomResourceDefinition that users rely on.
type crd struct {
	Metadata struct{ Labels map[string]string }
	Spec     struct {
		Group, Scope string
		Names        struct {
			Kind, Plural           string
			ShortNames, Categories []string
		}
		Versions []struct {
			Name                     string
			Served                   bool
			Subresources             map[string]json.RawMessage
			AdditionalPrinterColumns []struct{ Name string }
			Schema                   struct{ OpenAPIV3Schema *openapi3.Schema }
		}
	}
}

// servedKind is one version of a CRD.
type servedKind struct {
	schema *openapi3.Schema
	// features are what the CRD offers beside its schema.
	features []string
}

func compareCRDs(release, today string) (breaks []string, _ error) {
	before, err := readCRDs(release)
	if err != nil {
		return nil, err
	}
	after, err := readCRDs(today)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		now, served := after[name]
		if !served {
			breaks = append(breaks, "CRD "+name+": is no longer served")
			continue
		}
		changes, err := compareSchemas(before[name].schema, now.schema)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		for _, feature := range missing(before[name].features, now.features) {
			changes = append(changes, "has lost the "+feature)
		}
		for _, change := range changes {
			breaks = append(breaks, "CRD "+name+": "+change)
		}
	}
	return breaks, nil
}

func readCRDs(checkout string) (map[string]servedKind, error) {
	paths, _ := filepath.Glob(filepath.Join(checkout, "config", "crd", "bases", "*.yaml"))
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no CRDs", checkout)
	}
	kinds := map[string]servedKind{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var c crd
		if err := yaml.Unmarshal(text, &c); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		maps.Copy(kinds, c.served())
	}
	return kinds, nil
}

func (c crd) served() map[string]servedKind {
	names := c.Spec.Names
	shared := []string{"group " + c.Spec.Group, "scope " + c.Spec.Scope, "plural " + names.Plural}
	for _, name := range slices.Concat(names.ShortNames, names.Categories) {
		shared = append(shared, "name "+name)
	}
	for key, value := range c.Metadata.Labels {
		shared = append(shared, "label "+key+"="+value)
	}
	kinds := map[string]servedKind{}
	for _, version := range c.Spec.Versions {
		features := slices.Clone(shared)
		for name, paths := range version.Subresources {
			features = append(features, fmt.Sprintf("subresource %s %s", name, paths))
		}
		for _, column := range version.AdditionalPrinterColumns {
			features = append(features, "column "+column.Name)
		}
		if version.Served {
			kinds[names.Kind+"/"+version.Name] = servedKind{schema: version.Schema.OpenAPIV3Schema, features: features}
		}
	}
	return kinds
}

// compareSchemas takes a schema for the body of a request: whatever the release accepted must still be, with the same effect.
func compareSchemas(before, after *openapi3.Schema) (breaks []string, _ error) {
	changes, sources, err := diff.GetWithOperationsSourcesMap(diff.NewConfig(), acceptingAPI(before), acceptingAPI(after))
	if err != nil {
		return nil, err
	}
	words := checker.NewDefaultLocalizer()
	for _, change := range checker.CheckBackwardCompatibilityUntilLevel(checker.NewConfig(checker.GetAllChecks()), changes, sources, checker.INFO) {
		// The API server writes a default into stored objects, where it could start a rollout.
		if change.IsBreaking() || strings.Contains(change.GetId(), "default-value") {
			breaks = append(breaks, strings.ReplaceAll(change.GetUncolorizedText(words), "request ", ""))
		}
	}
	return append(breaks, compareExtensions("", before, after)...), nil
}

func acceptingAPI(schema *openapi3.Schema) *load.SpecInfo {
	put := &openapi3.Operation{RequestBody: &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithJSONSchema(schema)}, Responses: openapi3.NewResponses()}
	return &load.SpecInfo{Spec: &openapi3.T{OpenAPI: "3.0.0", Info: &openapi3.Info{}, Paths: openapi3.NewPaths(openapi3.WithPath("/", &openapi3.PathItem{Put: put}))}}
}

const rulesKey = "x-kubernetes-validations"

// compareExtensions covers what Kubernetes adds to OpenAPI. No program can tell what a CEL rule refuses, so each that
// is new or changed on a released field needs an exception.
func compareExtensions(path string, before, after *openapi3.Schema) (breaks []string) {
	for _, rule := range missing(rulesOf(after), rulesOf(before)) {
		breaks = append(breaks, fmt.Sprintf("the `%s` property has the new rule %s", path, rule))
	}
	if was, is := mergingOf(before), mergingOf(after); !slices.Equal(was, is) {
		breaks = append(breaks, fmt.Sprintf("the `%s` property had the extensions %v, and has %v", path, was, is))
	}
	was, is := childrenOf(before), childrenOf(after)
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if is[name] != nil && was[name] != nil {
			breaks = append(breaks, compareExtensions(strings.TrimPrefix(path+"/"+name, "/"), was[name].Value, is[name].Value)...)
		}
	}
	return breaks
}

func childrenOf(schema *openapi3.Schema) openapi3.Schemas {
	children := openapi3.Schemas{"items": schema.Items, "additionalProperties": schema.AdditionalProperties.Schema}
	maps.Copy(children, schema.Properties)
	return children
}

func rulesOf(schema *openapi3.Schema) (rules []string) {
	validations, _ := schema.Extensions[rulesKey].([]any)
	for _, validation := range validations {
		fields, _ := validation.(map[string]any)
		rules = append(rules, strings.Join(strings.Fields(fmt.Sprint(fields["rule"])), " "))
	}
	return rules
}

// mergingOf lists the extensions that say how a field is merged and pruned.
func mergingOf(schema *openapi3.Schema) (extensions []string) {
	for _, key := range slices.Sorted(maps.Keys(schema.Extensions)) {
		if value := schema.Extensions[key]; key != rulesKey && (key != "x-kubernetes-list-type" || value != "atomic") {
			extensions = append(extensions, fmt.Sprint(key, "=", value))
		}
	}
	return extensions
}
