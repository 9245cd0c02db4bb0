package jinja

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxLine is well below the 64 KiB at which Cluster API's Docker provider stops reading.
	maxLine = 32 << 10

	startRaw = "{% raw %}"
	stopRaw  = "{% endraw %}"
)

// endsRaw matches all that Jinja could take for the end of a raw block.
var endsRaw = regexp.MustCompile(`^\{%[-+]?[\s\p{Z}]*endraw`)

// Document is cloud-config that is being written. It takes the first of three forms that fits.
//
//   - Without a tag it has no Jinja header, so no brace matters.
//   - With tags, and no text that looks like one, it has the header.
//   - With both it is shielded. The escape \x7b hides a brace only until a provider encodes the YAML again, and
//     {{ '{' }} is garbage where a provider leaves Jinja out. So two comments make the whole document a raw block.
//     A filter around that block expands the variables, which keep their spelling. Other tags interrupt the block.
type Document struct {
	parts []part
}

// part is YAML syntax, and the string that follows it, if any.
type part struct {
	syntax string
	quoted bool
	text   Text
	indent string
}

// WriteSyntax adds YAML that holds no brace. The first starts on the line of #cloud-config.
func (d *Document) WriteSyntax(yaml string) {
	d.parts = append(d.parts, part{syntax: yaml})
}

// WriteText adds a double-quoted string. A very long one continues on lines with that indent.
func (d *Document) WriteText(text Text, indent string) {
	d.parts = append(d.parts, part{quoted: true, text: text, indent: indent})
}

// EndsWith tells whether the last thing written was that syntax.
func (d *Document) EndsWith(yaml string) bool {
	return len(d.parts) > 0 && d.parts[len(d.parts)-1].syntax == yaml
}

// Bytes returns the document, with its header.
func (d *Document) Bytes() []byte {
	w := d.newWriter()
	if w.templated {
		w.out.WriteString("## template: jinja\n")
	}
	w.out.WriteString("#cloud-config")
	if w.shielded {
		filters := []string{"string"}
		for _, name := range w.variables {
			filters = append(filters, fmt.Sprintf("replace('%s', %s)", variableTag(name), name))
		}
		w.out.WriteString("\n# {% filter " + strings.Join(filters, " | ") + " %}" + startRaw)
	}
	for _, p := range d.parts {
		if p.quoted {
			w.writeText(p.text, p.indent)
		} else {
			w.out.WriteString(p.syntax)
		}
	}
	if w.shielded {
		w.out.WriteString("\n# " + stopRaw + "{% endfilter %}\n")
	}
	return []byte(w.out.String())
}

type writer struct {
	out                 strings.Builder
	templated, shielded bool
	// variables are those of every variablePiece.
	variables []string
}

func (d *Document) newWriter() *writer {
	w := &writer{}
	var braces bool
	for _, part := range d.parts {
		for _, p := range part.text {
			switch p.kind {
			case literalPiece:
				braces = braces || couldOpenTag(p.value)
			case variablePiece:
				w.templated, w.variables = true, append(w.variables, p.value)
			case tagPiece:
				w.templated = true
			}
		}
	}
	slices.Sort(w.variables)
	w.variables, w.shielded = slices.Compact(w.variables), w.templated && braces
	return w
}

func couldOpenTag(text string) bool {
	for i := range text {
		if opensTag(text[i:]) {
			return true
		}
	}
	return false
}

func (w *writer) writeText(text Text, indent string) {
	lineStart := w.out.Len()
	w.out.WriteByte('"')
	for _, p := range text {
		switch p.kind {
		case variablePiece:
			w.out.WriteString(variableTag(p.value))
		case tagPiece:
			w.writeTag(p.value)
		case literalPiece:
			for i, r := range p.value {
				// YAML drops the white space that starts a line, so only a known character may come next.
				if w.out.Len()-lineStart > maxLine {
					lineStart = w.out.Len()
					w.out.WriteString("\\\n" + indent)
					if r == ' ' {
						w.out.WriteByte('\\')
					}
				}
				w.writeCharacter(r, p.value[i:])
			}
		}
	}
	w.out.WriteByte('"')
}

// writeCharacter writes r, with which rest begins.
func (w *writer) writeCharacter(r rune, rest string) {
	switch {
	case !opensTag(rest):
		writeEscaped(&w.out, r)
	case w.piercesShield(rest):
		w.writeTag(`{{ '\\x7b' }}`)
	default:
		w.out.WriteString(`\x7b`)
	}
}

// piercesShield is true of the text that the raw block or its filter would act on.
func (w *writer) piercesShield(text string) bool {
	return w.shielded && (endsRaw.MatchString(text) ||
		slices.ContainsFunc(w.variables, func(name string) bool { return strings.HasPrefix(text, variableTag(name)) }))
}

func (w *writer) writeTag(tag string) {
	if w.shielded {
		tag = stopRaw + tag + startRaw
	}
	w.out.WriteString(tag)
}
