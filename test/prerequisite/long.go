package prerequisite

import (
	"flag"
	"strings"
	"testing"
)

// longPrefix is how make test-all finds the long tests.
const longPrefix = "TestLong"

var long = flag.Bool("long", false, "run the long tests too, whose names begin with "+longPrefix)

// Long leaves a test to make test-all. It fails one whose name would have it run nowhere.
func Long(t testing.TB) {
	t.Helper()
	switch {
	case !strings.HasPrefix(t.Name(), longPrefix):
		t.Fatalf("Begin the name of %s with %s, or make test-all will not find it.", t.Name(), longPrefix)
	case !*long:
		t.Skip("it takes long: pass -long, as make test-all does")
	}
}
