package hostspec

import "strings"

// Text is the concatenation of its pieces.
type Text []Piece

// Piece is a part of a Text.
type Piece struct {
	Value string
	// TemplateField is empty if Value must reach the host as it is. Otherwise Value is a user's, in which a format may
	// expand its own templates, and this is the field that an error in them names.
	TemplateField string
}

// Literal returns a text that no format may expand.
func Literal(value string) Text { return Text{{Value: value}} }

// Template returns the text of a field in which a format may expand its templates.
func Template(field, value string) Text { return Text{{Value: value, TemplateField: field}} }

// String returns the text with nothing expanded.
func (t Text) String() string {
	var joined strings.Builder
	for _, piece := range t {
		joined.WriteString(piece.Value)
	}
	return joined.String()
}
