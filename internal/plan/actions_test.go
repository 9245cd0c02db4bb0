package plan

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// declaredActions returns the package's constants of type Action by name, wherever and however they are declared.
func declaredActions(t *testing.T) map[string]Action {
	t.Helper()
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	positions := token.NewFileSet()
	var files []*ast.File
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(positions, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	// No Action depends on an import, so the errors that come of loading none do not matter.
	config := types.Config{IgnoreFuncBodies: true, Error: func(error) {}}
	checked, _ := config.Check("plan", positions, files, nil)

	declared := map[string]Action{}
	scope := checked.Scope()
	for _, name := range scope.Names() {
		if c, is := scope.Lookup(name).(*types.Const); is && c.Type() == scope.Lookup("Action").Type() {
			declared[name] = Action(constant.StringVal(c.Val()))
		}
	}
	return declared
}

func TestEveryActionThatActsIsInTheTable(t *testing.T) {
	var acting []Action
	for name, action := range declaredActions(t) {
		if !(Step{Action: action}).Acts() {
			continue
		}
		if !slices.Contains(Actions(), action) {
			t.Errorf("%s is missing from the table in actions.go", name)
		}
		acting = append(acting, action)
	}
	slices.Sort(acting)
	if !slices.Equal(acting, Actions()) {
		t.Errorf("the constants are\n%v\nand the table has\n%v", acting, Actions())
	}
}
