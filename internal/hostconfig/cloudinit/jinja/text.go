// Package jinja writes cloud-config in which cloud-init expands users' Jinja tags, and nothing else.
//
// A document is ASCII, and is valid YAML both before Jinja and after it. Its text also survives the infrastructure
// providers that decode and encode it again, and those that leave Jinja out.
package jinja

import (
	"fmt"
	"slices"
	"strings"
)

// Text is a string of a document: literal text, and the tags between it. No two literal pieces are neighbours, and
// none is empty.
type Text []piece

type piece struct {
	kind pieceKind
	// value is the literal text, the variable's name, or the whole tag as it stands in a double-quoted YAML string.
	value string
}

type pieceKind int

const (
	literalPiece pieceKind = iota
	// variablePiece is a tag that is only a plainName, in a text without statements.
	variablePiece
	tagPiece
)

// Literal returns a string that reaches the host as it is, untouched by Jinja. The text must be UTF-8.
func Literal(text string) Text {
	return Join(Text{{literalPiece, text}})
}

// Join returns the concatenation of the parts.
func Join(parts ...Text) Text {
	var joined Text
	var literal strings.Builder
	flush := func() {
		if literal.Len() > 0 {
			joined = append(joined, piece{literalPiece, literal.String()})
			literal.Reset()
		}
	}
	for _, p := range slices.Concat(parts...) {
		if p.kind == literalPiece {
			literal.WriteString(p.value)
			continue
		}
		flush()
		joined = append(joined, p)
	}
	flush()
	return joined
}

// variableTag has the spelling that some infrastructure providers replace as text.
func variableTag(name string) string {
	return "{{ " + name + " }}"
}

// opensTag tells whether text starts with a brace that could open a tag. A final one can, as anything may follow.
func opensTag(text string) bool {
	return text[0] == '{' && (len(text) == 1 || strings.IndexByte("{%#", text[1]) >= 0)
}

// writeEscaped writes a character of a double-quoted YAML string.
func writeEscaped(out *strings.Builder, r rune) {
	switch {
	case r == '"' || r == '\\':
		out.WriteByte('\\')
		out.WriteRune(r)
	case r == '\n':
		out.WriteString(`\n`)
	case r >= ' ' && r <= '~':
		out.WriteRune(r)
	case r <= 0xffff:
		fmt.Fprintf(out, `\u%04x`, r)
	default:
		fmt.Fprintf(out, `\U%08x`, r)
	}
}
