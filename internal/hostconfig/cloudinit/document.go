package cloudinit

import (
	"strconv"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/cloudinit/jinja"
)

// node is a value in a cloud-config document. A YAML library would not do: it chooses quotes and folds lines
// without regard to Jinja, which reads the document first.
type node interface {
	// write continues a line that ends with a key's colon or an item's dash, and ends its own last line.
	write(out *jinja.Document, indent string)
	// empty values are left out of mappings, as cloud-init's schema refuses empty lists.
	empty() bool
}

type (
	text     jinja.Text
	boolean  bool
	sequence []node
	// mapping has words of cloud-init's schema for keys, and dictionary has users' text.
	mapping    []entry
	dictionary []entry
)

type entry struct {
	key   string
	value node
}

func literal(s string) text {
	return text(jinja.Literal(s))
}

func literals(list []string) sequence {
	items := make(sequence, len(list))
	for i, s := range list {
		items[i] = literal(s)
	}
	return items
}

// optional keeps an unset field apart from a false one.
func optional(b *bool) node {
	if b == nil {
		return sequence(nil)
	}
	return boolean(*b)
}

// ifTrue is for the fields that default to false.
func (b boolean) ifTrue() node {
	if !b {
		return sequence(nil)
	}
	return b
}

func (t text) empty() bool     { return len(t) == 0 }
func (boolean) empty() bool    { return false }
func (s sequence) empty() bool { return len(s) == 0 }

func (d dictionary) empty() bool { return len(d) == 0 }

func (m mapping) empty() bool {
	for _, e := range m {
		if !e.value.empty() {
			return false
		}
	}
	return true
}

func (t text) write(out *jinja.Document, indent string) {
	out.WriteSyntax(" ")
	out.WriteText(jinja.Text(t), indent)
	out.WriteSyntax("\n")
}

func (b boolean) write(out *jinja.Document, _ string) {
	out.WriteSyntax(" " + strconv.FormatBool(bool(b)) + "\n")
}

func (s sequence) write(out *jinja.Document, indent string) {
	for i, item := range s {
		startLine(out, indent, i)
		out.WriteSyntax("-")
		item.write(out, indent+"  ")
	}
}

func (m mapping) write(out *jinja.Document, indent string) {
	written := 0
	for _, e := range m {
		if e.value.empty() {
			continue
		}
		startLine(out, indent, written)
		out.WriteSyntax(e.key + ":")
		e.value.write(out, indent+"  ")
		written++
	}
}

func (d dictionary) write(out *jinja.Document, indent string) {
	for i, e := range d {
		startLine(out, indent, i)
		out.WriteText(jinja.Literal(e.key), indent)
		out.WriteSyntax(":")
		e.value.write(out, indent+"  ")
	}
}

// cloudConfigOf returns the whole document that has root at its top.
func cloudConfigOf(root node) []byte {
	var out jinja.Document
	root.write(&out, "")
	return out.Bytes()
}

// startLine places a collection's element. The first shares the line of a dash, but not that of a key.
func startLine(out *jinja.Document, indent string, index int) {
	switch {
	case index > 0:
		out.WriteSyntax(indent)
	case out.EndsWith("-"):
		out.WriteSyntax(" ")
	default:
		out.WriteSyntax("\n" + indent)
	}
}
