// Package jinja turns text into YAML strings for a document that cloud-init passes through Jinja before it parses it.
//
// Every result is one line of ASCII, and is a valid double-quoted YAML string both before Jinja and after it:
// some infrastructure providers parse user data on its way to the host.
package jinja

import (
	"fmt"
	"strings"
)

// Header is the first line of a document that cloud-init is to pass through Jinja.
const Header = "## template: jinja\n"

// Quoted is a double-quoted YAML string.
type Quoted string

// Literal returns a string that reaches the host as text, untouched by Jinja. The text must be UTF-8.
func Literal(text string) Quoted {
	return Quoted(`"` + escape(text) + `"`)
}

// Join returns the concatenation of the parts.
func Join(parts ...Quoted) Quoted {
	var joined strings.Builder
	for _, part := range parts {
		joined.WriteString(string(part[1 : len(part)-1]))
	}
	return Quoted(`"` + joined.String() + `"`)
}

// escape uses only escapes that YAML and Jinja's string literals share. It hides each brace that could open a tag,
// which includes a final one, because anything may follow.
func escape(text string) string {
	var out strings.Builder
	for i, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteByte('\\')
			out.WriteRune(r)
		case r == '\n':
			out.WriteString(`\n`)
		case r == '{' && (i+1 == len(text) || strings.IndexByte("{%#", text[i+1]) >= 0):
			out.WriteString(`\x7b`)
		case r >= ' ' && r <= '~':
			out.WriteRune(r)
		case r <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			fmt.Fprintf(&out, `\U%08x`, r)
		}
	}
	return out.String()
}
