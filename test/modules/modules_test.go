package modules_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// requirements maps each module that a go.mod requires to its version, after replacements.
func requirements(t *testing.T, dir string) map[string]string {
	t.Helper()
	out, err := exec.Command("go", "-C", filepath.Join("..", "..", dir), "mod", "edit", "-json").Output()
	if err != nil {
		t.Fatal(err)
	}
	type module struct{ Path, Version string }
	var file struct {
		Require []module
		Replace []struct{ Old, New module }
	}
	if err := json.Unmarshal(out, &file); err != nil {
		t.Fatal(err)
	}
	versions := map[string]string{}
	for _, required := range file.Require {
		versions[required.Path] = required.Version
	}
	for _, replaced := range file.Replace {
		if _, required := versions[replaced.Old.Path]; required {
			versions[replaced.Old.Path] = replaced.New.Version
		}
	}
	return versions
}

// One differing library near the root, such as golang.org/x/sys, makes Go compile all of Kubernetes' packages again.
func TestToolsShareCompiledPackagesWithTheManager(t *testing.T) {
	manager := requirements(t, ".")
	for dir, own := range map[string][]string{
		"hack/cluster-api":       nil,
		"hack/cluster-api-older": {"sigs.k8s.io/cluster-api"},
		"hack/real":              nil,
		// The API server must judge our validation rules with the CEL that Kubernetes ships.
		"hack/kubernetes": {"github.com/google/cel-go", "github.com/antlr4-go/antlr/v4"},
		// The AWS provider imports a package that Cluster API v1.14 lacks, and needs a later SDK.
		"hack/aws-provider": {"sigs.k8s.io/cluster-api", "github.com/aws"},
	} {
		for module, version := range requirements(t, dir) {
			isOwn := slices.ContainsFunc(own, func(path string) bool { return module == path || strings.HasPrefix(module, path+"/") })
			if want, shared := manager[module]; shared && version != want && !isOwn {
				t.Errorf("%s has %s %s and the manager %s: run go -C %s get %s@%s", dir, module, version, want, dir, module, want)
			}
		}
	}
}
