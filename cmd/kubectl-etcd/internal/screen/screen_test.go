package screen

import (
	"strings"
	"testing"
)

func drawn(s Screen, draw func(Screen)) string {
	var out strings.Builder
	s.Writer = &out
	draw(s)
	return out.String()
}

func TestTextCannotCommandTheTerminal(t *testing.T) {
	hostile := Text{Value: "a\x1b[2J\r\nb\u202e\u009b"}
	got := drawn(Screen{width: 80}, func(s Screen) {
		s.Line(hostile)
		s.Table([]Column{{Name: "A"}}, [][]Text{{hostile}})
	})
	if line := "a\ufffd[2J b\ufffd\ufffd\n"; got != line+"A\n"+line {
		t.Errorf("got %q", got)
	}
}

func TestATableGivesUpItsSpareColumnsInOrder(t *testing.T) {
	for width, want := range map[int]string{
		0:  "NAME  LAST  FIRST\nx     -     y\n",
		17: "NAME  LAST  FIRST\nx     -     y\n",
		16: "NAME  LAST\nx     -\n",
		2:  "NAME\nx\n",
	} {
		got := drawn(Screen{width: width}, func(s Screen) {
			s.Table([]Column{{Name: "NAME"}, {Name: "LAST", Spare: 1}, {Name: "FIRST", Spare: 2}}, [][]Text{{{Value: "x"}, {}, {Value: "y"}}})
		})
		if got != want {
			t.Errorf("at width %d: got %q, want %q", width, got, want)
		}
	}
}

func TestAFrameFitsTheHeight(t *testing.T) {
	t.Setenv("TERM", "xterm")
	got := drawn(Screen{width: 12, height: 4}, func(s Screen) {
		s.Frame(func(s Screen) { s.Item("> ", Text{Value: "one two three four five six seven eight nine"}) })
	})
	if want := "\x1b[H\x1b[J> one two\n  three four\n(3 more lines)\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
