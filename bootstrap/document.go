package bootstrap

import (
	"bytes"
	"strconv"

	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap/internal/jinja"
)

// node is a value in a cloud-config document. A YAML library would not do: it chooses quotes and folds lines
// without regard to Jinja, which reads the document first.
type node interface {
	// write continues a line that ends with a key's colon or an item's dash, and ends its own last line.
	write(out *bytes.Buffer, indent string)
	// empty values are left out of mappings, as cloud-init's schema refuses empty lists.
	empty() bool
}

type (
	text     jinja.Quoted
	boolean  bool
	sequence []node
	mapping  []entry
)

// entry has a key that is already YAML: a word of cloud-init's schema, or a jinja.Quoted.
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

func (t text) empty() bool     { return t == `""` }
func (boolean) empty() bool    { return false }
func (s sequence) empty() bool { return len(s) == 0 }

func (m mapping) empty() bool {
	for _, e := range m {
		if !e.value.empty() {
			return false
		}
	}
	return true
}

func (t text) write(out *bytes.Buffer, _ string) {
	out.WriteString(" " + string(t) + "\n")
}

func (b boolean) write(out *bytes.Buffer, _ string) {
	out.WriteString(" " + strconv.FormatBool(bool(b)) + "\n")
}

func (s sequence) write(out *bytes.Buffer, indent string) {
	for i, item := range s {
		startLine(out, indent, i)
		out.WriteByte('-')
		item.write(out, indent+"  ")
	}
}

func (m mapping) write(out *bytes.Buffer, indent string) {
	written := 0
	for _, e := range m {
		if e.value.empty() {
			continue
		}
		startLine(out, indent, written)
		out.WriteString(e.key + ":")
		e.value.write(out, indent+"  ")
		written++
	}
}

// startLine places a collection's element. The first shares the line of a dash, but not that of a key.
func startLine(out *bytes.Buffer, indent string, index int) {
	switch {
	case index > 0:
		out.WriteString(indent)
	case bytes.HasSuffix(out.Bytes(), []byte("-")):
		out.WriteByte(' ')
	default:
		out.WriteString("\n" + indent)
	}
}
