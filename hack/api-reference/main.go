// Command api-reference writes the API reference from the CRDs, which are what the API server really enforces.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: api-reference CRD-FOLDER MARKDOWN-FILE")
		os.Exit(2)
	}
	crds, err := readCRDs(os.Args[1])
	if err == nil {
		err = os.WriteFile(os.Args[2], []byte(render(crds)), 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "api-reference:", err)
		os.Exit(1)
	}
}

// readCRDs sorts them by kind.
func readCRDs(dir string) ([]apiextensionsv1.CustomResourceDefinition, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil || len(paths) == 0 {
		return nil, errors.Errorf("%s has no YAML files", dir)
	}
	crds := make([]apiextensionsv1.CustomResourceDefinition, len(paths))
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err == nil {
			err = yaml.UnmarshalStrict(text, &crds[i])
		}
		if err != nil {
			return nil, errors.WithMessage(err, path)
		}
		if versions := crds[i].Spec.Versions; len(versions) != 1 || versions[0].Schema == nil {
			return nil, errors.Errorf("%s is not a CRD with one version and its schema", path)
		}
	}
	slices.SortFunc(crds, func(a, b apiextensionsv1.CustomResourceDefinition) int {
		return strings.Compare(strings.ToLower(a.Spec.Names.Kind), strings.ToLower(b.Spec.Names.Kind))
	})
	return crds, nil
}
