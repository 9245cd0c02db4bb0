// Package prerequisite decides what becomes of a test that the machine cannot run.
package prerequisite

import (
	"os"
	"testing"
)

// Require skips the test if there is a reason why it cannot run, except in CI, where everything must.
func Require(t testing.TB, unavailable error) {
	t.Helper()
	switch {
	case unavailable == nil:
	case os.Getenv("CI") == "true":
		t.Fatal(unavailable)
	default:
		t.Skip(unavailable)
	}
}
