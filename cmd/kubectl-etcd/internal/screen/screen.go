// Package screen lays text out for a terminal of any width, or for a pipe.
package screen

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"
)

// Tone is the parameter of an ANSI colour sequence. Text must say the same without it.
type Tone string

// The tones.
const (
	Plain   Tone = ""
	Bold    Tone = "1"
	Bad     Tone = "31"
	Good    Tone = "32"
	Warning Tone = "33"
)

// Text is one line in one tone. Whatever it holds, it cannot command the terminal.
type Text struct {
	Value string
	Tone  Tone
}

// Say formats a line in a tone.
func (t Tone) Say(format string, args ...any) Text {
	return Text{Value: fmt.Sprintf(format, args...), Tone: t}
}

// Screen is a place to write to.
type Screen struct {
	io.Writer
	// width and height are zero for a pipe, which gets every column and no line breaks.
	width, height int
	colour        bool
}

// On measures the file as it is now. Only a terminal gets colour, and not under NO_COLOR or TERM=dumb.
func On(file *os.File) Screen {
	s := Screen{Writer: file}
	if !term.IsTerminal(int(file.Fd())) {
		return s
	}
	if s.width, s.height, _ = term.GetSize(int(file.Fd())); s.width <= 0 || s.height <= 0 {
		s.width, s.height = 80, 24
	}
	s.colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return s
}

// OneLine turns every run of white space into one space, and every control character into U+FFFD.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, strings.Join(strings.Fields(text), " "))
}

// Verbatim keeps lines and their indentation, and turns every other control character into U+FFFD.
func Verbatim(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func (s Screen) paint(tone Tone, text string) string {
	if !s.colour || tone == Plain {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// Line writes a paragraph.
func (s Screen) Line(text Text) { s.Item("", text) }

// Gap writes an empty line.
func (s Screen) Gap() { fmt.Fprintln(s) }

// Item writes a paragraph that hangs from its label. It never breaks a word, so names and URLs can be copied.
func (s Screen) Item(label string, text Text) {
	body, indent := OneLine(text.Value), utf8.RuneCountInString(label)
	if s.width > 0 {
		body = wordwrap.WrapString(body, uint(max(s.width-indent, 1)))
	}
	for line := range strings.SplitSeq(body, "\n") {
		fmt.Fprintln(s, label+s.paint(text.Tone, line))
		label = strings.Repeat(" ", indent)
	}
}

// Column is a heading. In a narrow terminal the columns with the highest Spare go first; those with none stay.
type Column struct {
	Name  string
	Spare int
}

const columnGap = 2

// Table writes rows that have one Text for each column. An empty one is shown as "-", so that awk can count.
func (s Screen) Table(columns []Column, rows [][]Text) {
	lines := make([][]Text, 1+len(rows))
	widths, shown := make([]int, len(columns)), make([]int, len(columns))
	for c, column := range columns {
		shown[c], widths[c] = c, len(column.Name)
		lines[0] = append(lines[0], Text{column.Name, Bold})
		for r, row := range rows {
			cell := Text{OneLine(row[c].Value), row[c].Tone}
			if cell.Value == "" {
				cell.Value = "-"
			}
			lines[1+r] = append(lines[1+r], cell)
			widths[c] = max(widths[c], utf8.RuneCountInString(cell.Value))
		}
	}
	shown = s.fit(columns, widths, shown)
	for _, cells := range lines {
		var line string
		for i, c := range shown {
			if line += s.paint(cells[c].Tone, cells[c].Value); i < len(shown)-1 {
				line += strings.Repeat(" ", widths[c]-utf8.RuneCountInString(cells[c].Value)+columnGap)
			}
		}
		fmt.Fprintln(s, line)
	}
}

func (s Screen) fit(columns []Column, widths, shown []int) []int {
	for s.width > 0 {
		total := -columnGap
		for _, c := range shown {
			total += widths[c] + columnGap
		}
		spare := slices.MaxFunc(shown, func(a, b int) int { return columns[a].Spare - columns[b].Spare })
		if total <= s.width || columns[spare].Spare == 0 {
			break
		}
		shown = slices.DeleteFunc(shown, func(c int) bool { return c == spare })
	}
	return shown
}

// Redraws is true if a Frame replaces the last one.
func (s Screen) Redraws() bool { return s.height > 0 && os.Getenv("TERM") != "dumb" }

// Frame writes one picture of a series in a single write. On a terminal it replaces the last, and is cut to fit.
func (s Screen) Frame(draw func(Screen)) {
	var buffer bytes.Buffer
	canvas := s
	canvas.Writer = &buffer
	draw(canvas)
	if !s.Redraws() {
		fmt.Fprintln(s, buffer.String())
		return
	}
	lines := slices.Collect(strings.Lines(buffer.String()))
	if room := max(s.height-2, 1); len(lines) > room+1 {
		lines = append(lines[:room], fmt.Sprintf("(%d more lines)\n", len(lines)-room))
	}
	const homeAndClear = "\x1b[H\x1b[J"
	fmt.Fprint(s, homeAndClear+strings.Join(lines, ""))
}
