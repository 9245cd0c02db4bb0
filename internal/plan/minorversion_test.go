package plan

import "testing"

func TestMinorVersion(t *testing.T) {
	for text, want := range map[string]string{"3.6.18": "3.6", "v3.10.0-rc.1": "3.10", "3.6": "", "latest": "", "": ""} {
		if got := MinorVersion(text); got != want {
			t.Errorf("got %q for %q, want %q", got, text, want)
		}
	}
}
