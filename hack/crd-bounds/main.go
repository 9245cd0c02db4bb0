// Command crd-bounds narrows the CRDs in a folder to the values that the Go types can read.
//
// Markers cannot do that: they do not reach into Kubernetes' own types, and each new field would need one.
package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const (
	// goTime is what time.Parse takes of that which the format date-time does.
	goTime = `^[0-9-]{10}T[0-9:]{8}([.,][0-9]+)?(Z|[+-]([01][0-9]|2[0-4]):([0-5][0-9]|60))$`
	// A quantity's exponent must be whole. A large one takes minutes to parse or to compare, as very many digits do.
	anyExponent       = `[eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))`
	smallExponent     = `[eE](\+|-)?0*[0-9]{1,3}`
	maxQuantityLength = 128
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: crd-bounds CRD-FOLDER")
		os.Exit(2)
	}
	if err := narrowFolder(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "crd-bounds:", err)
		os.Exit(1)
	}
}

func narrowFolder(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil || len(paths) == 0 {
		return errors.Errorf("%s has no YAML files", dir)
	}
	for _, path := range paths {
		if err := narrowFile(path); err != nil {
			return errors.WithMessage(err, path)
		}
	}
	return nil
}

func narrowFile(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The whole Go type would add an empty status.
	var crd struct {
		APIVersion string                                       `json:"apiVersion"`
		Kind       string                                       `json:"kind"`
		Metadata   json.RawMessage                              `json:"metadata"`
		Spec       apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
	}
	if err := yaml.UnmarshalStrict(text, &crd); err != nil {
		return err
	}
	for _, version := range crd.Spec.Versions {
		narrow(version.Schema.OpenAPIV3Schema)
	}
	if text, err = yaml.Marshal(crd); err != nil {
		return err
	}
	return os.WriteFile(path, append([]byte("---\n"), text...), 0o644)
}

func narrow(s *apiextensionsv1.JSONSchemaProps) {
	switch {
	case s.Format == "int32":
		if s.Minimum == nil {
			s.Minimum = new(float64(math.MinInt32))
		}
		if s.Maximum == nil {
			s.Maximum = new(float64(math.MaxInt32))
		}
	case s.Format == "date-time":
		// The API server takes a list for a string that has a format. A list has no length in characters, so this refuses it.
		s.Pattern, s.Not = goTime, &apiextensionsv1.JSONSchemaProps{MaxLength: new(int64(0))}
	case s.XIntOrString && strings.Contains(s.Pattern, anyExponent):
		s.Pattern, s.MaxLength = strings.Replace(s.Pattern, anyExponent, smallExponent, 1), new(int64(maxQuantityLength))
	}
	for name, property := range s.Properties {
		narrow(&property)
		s.Properties[name] = property
	}
	if s.Items != nil {
		narrow(s.Items.Schema)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		narrow(s.AdditionalProperties.Schema)
	}
}
