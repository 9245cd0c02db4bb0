package main

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func compareGoAPI(release, today string) (breaks []string, _ error) {
	before, err := importable(release)
	if err != nil {
		return nil, err
	}
	after, err := importable(today)
	if err != nil {
		return nil, err
	}
	for _, change := range apidiff.ModuleChanges(before, after).Changes {
		if !change.Compatible {
			breaks = append(breaks, "Go API: "+strings.ReplaceAll(change.Message, before.Path, "."))
		}
	}
	slices.Sort(breaks)
	return breaks, nil
}

// importable reads the compiler's export data, which is in the build cache. apidiff's own command would check the
// types of all of Kubernetes from source.
func importable(dir string) (*apidiff.Module, error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedFiles | packages.NeedModule | packages.NeedTypes}, "./...")
	if err != nil {
		return nil, err
	}
	module := &apidiff.Module{}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, fmt.Errorf("%s does not compile: %w", dir, p.Errors[0])
		}
		if p.Name != "main" && len(p.GoFiles) > 0 && !slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			module.Path, module.Packages = p.Module.Path, append(module.Packages, p.Types)
		}
	}
	if len(module.Packages) == 0 {
		return nil, fmt.Errorf("%s has no package that can be imported", dir)
	}
	return module, nil
}
