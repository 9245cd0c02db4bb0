package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

func writes(value string) operation { return operation{verb: write, value: value, answered: true} }

func reads(found string) operation { return operation{verb: read, found: found, answered: true} }

func swaps(expected, value, found string) operation {
	return operation{verb: swap, expected: expected, value: value, found: found, answered: true}
}

func unanswered(op operation) operation {
	op.answered, op.found = false, ""
	return op
}

// inTurn gives the operations one key, and times that do not overlap.
func inTurn(history ...operation) []operation {
	for i := range history {
		history[i].key, history[i].call, history[i].reply = "k", time.Duration(2*i), time.Duration(2*i+1)
	}
	return history
}

func verdict(history []operation, timeout time.Duration) porcupine.CheckResult {
	if found := checkHistory(history, timeout); found != nil {
		return found.result
	}
	return porcupine.Ok
}

func TestHistory(t *testing.T) {
	const ok, illegal = porcupine.Ok, porcupine.Illegal
	for _, c := range []struct {
		name    string
		history []operation
		want    porcupine.CheckResult
	}{
		{"every verb", inTurn(reads(""), swaps("", "a", ""), writes("b"), swaps("a", "c", "b"), reads("b")), ok},
		{"a stale read", inTurn(writes("a"), writes("b"), reads("a")), illegal},
		{"a lost write", inTurn(writes("a"), reads("")), illegal},
		{"a value that nobody wrote", inTurn(writes("a"), reads("z")), illegal},
		{"two swaps that win the same race", inTurn(writes("a"), swaps("a", "b", "a"), swaps("a", "c", "a")), illegal},
		{"a failed swap that took effect", inTurn(writes("a"), swaps("z", "b", "a"), reads("b")), illegal},
		{"an unanswered read", inTurn(writes("a"), unanswered(reads(""))), ok},
		{"an unanswered write that never lands", inTurn(writes("a"), unanswered(writes("b")), reads("a")), ok},
		{"an unanswered write that lands late", inTurn(unanswered(writes("a")), writes("b"), reads("b"), reads("a")), ok},
		{"an unanswered write that lands twice", inTurn(unanswered(writes("a")), reads("a"), writes("b"), reads("a")), illegal},
		{"an unanswered write seen before its call", inTurn(reads("a"), unanswered(writes("a"))), illegal},
		{"an unanswered write that fails a swap", inTurn(writes("a"), unanswered(writes("b")), swaps("a", "c", "b")), ok},
		{"a chain of unanswered swaps", inTurn(unanswered(writes("a")), unanswered(swaps("a", "b", "")), unanswered(swaps("b", "c", "")), reads("c")), ok},
		{"an unanswered swap that cannot have won", inTurn(writes("a"), writes("b"), unanswered(swaps("a", "c", "")), reads("c")), illegal},
	} {
		if got := verdict(c.history, time.Minute); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAReadDuringAWriteMaySeeEitherValue(t *testing.T) {
	for _, found := range []string{"a", "b"} {
		history := inTurn(writes("a"), writes("b"), reads(found))
		history[1].reply = history[2].reply
		if got := verdict(history, time.Minute); got != porcupine.Ok {
			t.Errorf("reading %s: got %s", found, got)
		}
	}
}

func TestTheLossOfALastWriteShows(t *testing.T) {
	for stored, want := range map[string]porcupine.CheckResult{"b": porcupine.Ok, "a": porcupine.Illegal, "": porcupine.Illegal} {
		history := inTurn(writes("a"), writes("b"))
		history = append(history, finalReads(history, map[string]string{"k": stored}, time.Hour)...)
		if got := verdict(history, time.Minute); got != want {
			t.Errorf("with %q stored: got %s, want %s", stored, got, want)
		}
	}
}

func TestAnOutageIsCheapToCheck(t *testing.T) {
	history := []operation{writes("a"), writes("b")}
	for i := range 500 {
		history = append(history, unanswered(writes(fmt.Sprint(i))))
	}
	if got := verdict(inTurn(append(history, reads("a"))...), 10*time.Second); got != porcupine.Illegal {
		t.Errorf("a stale read after 500 unanswered writes: got %s", got)
	}
}

func TestASearchThatRunsOutOfTimeIsNoPass(t *testing.T) {
	history := inTurn(reads("never written"))
	history[0].call, history[0].reply = time.Hour, time.Hour
	for i := range 60 {
		history = append(history, operation{client: i, verb: write, key: "k", value: fmt.Sprint(i), answered: true, reply: time.Second})
	}
	if got := verdict(history, 10*time.Millisecond); got != porcupine.Unknown {
		t.Errorf("got %s", got)
	}
}

func TestLedger(t *testing.T) {
	ledger := map[string]string{"a": "1", "b": "2"}
	if err := checkLedger(ledger, map[string]string{"a": "1", "b": "2", "unacknowledged": "3"}); err != nil {
		t.Error(err)
	}
	for name, stored := range map[string]map[string]string{"lost": {"a": "1"}, "changed": {"a": "1", "b": "1"}} {
		if checkLedger(ledger, stored) == nil {
			t.Errorf("a %s write passed", name)
		}
	}
	if checkLedger(nil, nil) == nil {
		t.Error("an empty ledger passed")
	}
}
