package prerequisite

import "testing"

// named notes what becomes of a test with that name.
type named struct {
	testing.TB
	name, outcome string
}

func (n *named) Name() string          { return n.name }
func (n *named) Fatalf(string, ...any) { n.outcome = "fails" }
func (n *named) Skip(...any)           { n.outcome = "is skipped" }

func TestALongTestMustBeNamedSo(t *testing.T) {
	defer func(was bool) { *long = was }(*long)
	for _, c := range []struct {
		name string
		long bool
		want string
	}{
		{"TestLongRepair", false, "is skipped"},
		{"TestLongRepair/step", true, "runs"},
		{"TestRepair", false, "fails"},
		{"TestRepair/TestLongStep", true, "fails"},
	} {
		*long = c.long
		test := &named{TB: t, name: c.name, outcome: "runs"}
		if Long(test); test.outcome != c.want {
			t.Errorf("with -long=%t, %s %s", c.long, c.name, test.outcome)
		}
	}
}
