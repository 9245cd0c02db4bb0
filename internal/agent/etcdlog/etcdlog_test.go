package etcdlog

import (
	"strings"
	"testing"
)

func TestReason(t *testing.T) {
	for output, want := range map[string]string{
		`{"level":"warn","ts":"2026-01-01T00:00:00Z","msg":"slow"}`:                                          "",
		`{"level":"fatal","ts":"2026-01-01T00:00:00Z","msg":"discovery failed","error":"count is unequal"}`:  "count is unequal",
		`{"level":"fatal","msg":"lost","error":"read tcp 127.0.0.1:40001->127.0.0.2:2380: reset"}`:           "lost: read tcp 127.0.0.2:2380: reset",
		"2026-01-01T00:00:00Z\tfatal\tetcdmain/etcd.go:1\tlistener failed\t{\"error\": \"in use\"}\nmain.go": "listener failed: in use",
		"flag provided but not defined: -x\nUsage:":                                                          "flag provided but not defined: -x",
		strings.Repeat("x", 1<<20) + "\npanic: tocommit out of range\n\ngoroutine 1:":                        "panic: tocommit out of range",
	} {
		var reason Reason
		for rest := output + "\n"; rest != ""; rest = rest[min(7, len(rest)):] {
			_, _ = reason.Write([]byte(rest[:min(7, len(rest))]))
		}
		if got := reason.String(); got != want {
			t.Errorf("for %.80q got %q, want %q", output, got, want)
		}
	}
}
