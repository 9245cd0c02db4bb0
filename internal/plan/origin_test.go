package plan

import "testing"

func TestOnlyAnAuthenticSnapshotEndsTheDoubtAboutTheData(t *testing.T) {
	for want, source := range map[string]Source{"earlier": {Kind: FromSurvivor, Name: "a"}, "unsigned": {Name: "unsigned", Unauthenticated: true}, "": {Name: "signed"}} {
		if got := source.unauthenticatedAfter("earlier"); got != want {
			t.Errorf("after %+v the record names %q, and not %q", source, got, want)
		}
	}
}
