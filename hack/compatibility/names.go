package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

func compareNames(releasedNames, today string) (breaks []string, _ error) {
	text, err := os.ReadFile(releasedNames)
	if err != nil {
		return nil, err
	}
	names, err := namesIn(today)
	if err != nil {
		return nil, err
	}
	for _, name := range missing(strings.Split(strings.TrimSpace(string(text)), "\n"), names) {
		breaks = append(breaks, "Name: "+name+" is gone")
	}
	return breaks, nil
}

func missing(wanted, from []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return slices.Contains(from, name) })
}

// namesIn lists what scripts and alerts may name: commands, flags, labels, annotations, conditions and reasons.
func namesIn(checkout string) ([]string, error) {
	names, err := constantsIn(checkout)
	if err != nil {
		return nil, err
	}
	for name, file := range map[string]string{"manager": "manager", "etcd-agent": "etcd-agent-linux-" + runtime.GOARCH, "kubectl-etcd": "kubectl-etcd"} {
		more, err := commandLine(filepath.Join(checkout, "bin", file), []string{name}, nil)
		if err != nil {
			return nil, err
		}
		names = append(names, more...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

var (
	// flagLine gives the letter, the name and the type from the help of both flag and pflag.
	flagLine    = regexp.MustCompile(`(?m)^ {2}(?:(-\w), | {4})?(--?[\w-]+)(?: (\w+))?(?:\[=.*?\])?(?: {2}|\t|$)`)
	commandList = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
)

// commandLine asks a program for its help, and for that of each command below.
func commandLine(program string, command, inherited []string) (names []string, _ error) {
	help, err := exec.Command(program, append(slices.Clone(command[1:]), "--help")...).CombinedOutput()
	flags := flagsIn(string(help))
	// Some libraries exit with 2 after their help.
	if len(flags) == 0 {
		return nil, fmt.Errorf("%s --help lists no flag (%v): run make build", strings.Join(command, " "), err)
	}
	names = []string{"command " + strings.Join(command, " ")}
	for _, flag := range missing(flags, inherited) {
		names = append(names, "flag "+strings.Join(command, " ")+" "+flag)
	}
	if list := commandList.FindSubmatch(help); list != nil {
		_, global, _ := strings.Cut(string(help), "\nGlobal Flags:")
		if len(command) == 1 {
			global = string(help)
		}
		for line := range strings.Lines(string(list[1])) {
			more, err := commandLine(program, append(slices.Clone(command), strings.Fields(line)[0]), flagsIn(global))
			if err != nil {
				return nil, err
			}
			names = append(names, more...)
		}
	}
	return names, nil
}

func flagsIn(help string) (flags []string) {
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		letter, name, kind := match[1], match[2], match[3]
		flags = append(flags, strings.TrimSpace(name+" "+kind))
		if letter != "" {
			flags = append(flags, letter+" for "+name)
		}
	}
	return flags
}

// Constants are told by their names, and keys also by their domain, wherever in the shipped code they are.
var (
	constantKind = regexp.MustCompile(`^(?i:reason)|(?:Reason|Condition)$`)
	clusterKey   = regexp.MustCompile(`^[a-z.-]*cluster\.x-k8s\.io/[a-zA-Z0-9._-]+$`)
)

// constantsIn leaves out a constant that nothing uses, because no object would have it.
func constantsIn(checkout string) (names []string, _ error) {
	mentions, declared := map[string]int{}, map[*ast.Ident]string{}
	note := func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			mentions[node.Name]++
		case *ast.ValueSpec:
			for i, value := range node.Values {
				if literal, is := value.(*ast.BasicLit); is && literal.Kind == token.STRING {
					declared[node.Names[i]], _ = strconv.Unquote(literal.Value)
				}
			}
		}
		return true
	}
	err := fs.WalkDir(os.DirFS(checkout), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "hack", "out", "test"}, path):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(checkout, path), nil, parser.SkipObjectResolution)
		if err == nil {
			ast.Inspect(file, note)
		}
		return err
	})
	for name, value := range declared {
		switch kind := constantKind.FindString(name.Name); {
		case mentions[name.Name] == 1:
		case clusterKey.MatchString(value):
			names = append(names, "key "+value)
		case kind != "":
			names = append(names, strings.ToLower(kind)+" "+value)
		}
	}
	return names, err
}
