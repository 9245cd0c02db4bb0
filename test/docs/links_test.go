// Package docs checks the Markdown files of the repository.
package docs

import (
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"

	. "github.com/onsi/gomega"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	g := NewWithT(t)
	root := os.DirFS("../..")
	pages, err := readPages(root)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(pages["README.md"].links).NotTo(BeEmpty())
	for _, link := range brokenLinks(root, pages) {
		t.Error(link)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	g := NewWithT(t)
	root := fstest.MapFS{
		"main.go":   {},
		"docs/a.md": {Data: []byte("# The `kubectl etcd` plug-in, v1.2\n## Twice\n## Twice\n```\n# Comment\n[code](none.md)\n```\n[up](../README.md) [root](/main.go) [out](../../x.md)")},
		"README.md": {Data: []byte(`# Top
[good](docs/a.md#the-kubectl-etcd-plug-in-v12) [good](docs/a.md#twice-1) [good](#top) [good](docs/) [good](main.go#L1) [web](https://example.com/none)

| Table |
|---|
| [bad](docs/A.md) [bad](docs/a.md#twice-2) [bad](docs/a.md#comment) [bad](#none) ![bad](none.png) [bad][ref] |

[ref]: gone.md
`)},
	}
	pages, err := readPages(root)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(brokenLinks(root, pages)).To(ConsistOf(
		"README.md: docs/A.md: no such file", "README.md: none.png: no such file", "README.md: gone.md: no such file", "docs/a.md: ../../x.md: no such file",
		"README.md: docs/a.md#twice-2: no such heading", "README.md: docs/a.md#comment: no such heading", "README.md: #none: no such heading"))
}

type page struct{ anchors, links []string }

func readPages(root fs.FS) (map[string]page, error) {
	pages := map[string]page{}
	return pages, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "out"}, name):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		source, err := fs.ReadFile(root, name)
		pages[name] = parse(source)
		return err
	})
}

func parse(source []byte) (p page) {
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
	for node := range descendants(document) {
		switch n := node.(type) {
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		case *ast.Heading:
			first := anchorOf(n, source)
			anchor := first
			for i := 1; slices.Contains(p.anchors, anchor); i++ {
				anchor = fmt.Sprint(first, "-", i)
			}
			p.anchors = append(p.anchors, anchor)
		}
	}
	return p
}

func descendants(root ast.Node) iter.Seq[ast.Node] {
	return func(yield func(ast.Node) bool) {
		_ = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
			if entering && !yield(node) {
				return ast.WalkStop, nil
			}
			return ast.WalkContinue, nil
		})
	}
}

// anchorOf follows GitHub, whose anchors differ from goldmark's own.
func anchorOf(heading *ast.Heading, source []byte) string {
	var title []byte
	for node := range descendants(heading) {
		if words, isText := node.(*ast.Text); isText {
			title = append(title, words.Value(source)...)
		}
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ' || r == '-':
			return '-'
		case unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_':
			return unicode.ToLower(r)
		}
		return -1
	}, string(title))
}

// brokenLinks leaves links to other sites alone: tests reach no network.
func brokenLinks(root fs.FS, pages map[string]page) (broken []string) {
	for name, p := range pages {
		for _, link := range p.links {
			if fault := follow(root, pages, name, link); fault != "" {
				broken = append(broken, name+": "+link+": "+fault)
			}
		}
	}
	slices.Sort(broken)
	return broken
}

func follow(root fs.FS, pages map[string]page, from, link string) (fault string) {
	u, err := url.Parse(link)
	target := from
	switch {
	case err != nil:
		return "not a URL"
	case u.Scheme != "" || u.Host != "":
		return ""
	case path.IsAbs(u.Path):
		target = path.Join(".", u.Path)
	case u.Path != "":
		target = path.Join(path.Dir(from), u.Path)
	}
	if _, err := fs.Stat(root, target); err != nil {
		return "no such file"
	}
	if p, isPage := pages[target]; isPage && u.Fragment != "" && !slices.Contains(p.anchors, u.Fragment) {
		return "no such heading"
	}
	return ""
}
