package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/util/sets"
)

type verb string

const (
	read  verb = "read"
	write verb = "write"
	swap  verb = "compare-and-swap"
)

// operation is one request about a shared key. No value is written twice, and "" stands for a missing key.
type operation struct {
	client int
	verb   verb
	key    string
	// value is what a write or a swap stores, and expected is what a swap must find for that.
	value, expected string
	// found is what a read or a swap saw in the key.
	found string
	// answered is false after any error. The request may then take effect at any later time, or never.
	answered    bool
	call, reply time.Duration
}

// after is what a key holds after the operation.
func (op operation) after(before string) string {
	if op.verb == write || (op.verb == swap && before == op.expected) {
		return op.value
	}
	return before
}

func (op operation) String() string {
	switch op.verb {
	case read:
		return fmt.Sprintf("read %q", op.found)
	case write:
		return fmt.Sprintf("write %q", op.value)
	}
	return fmt.Sprintf("swap %q for %q, found %q", op.expected, op.value, op.found)
}

// register is the model of one key.
var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		before, op := state.(string), input.(operation)
		return op.verb == write || op.found == before, op.after(before)
	},
	DescribeOperation: func(input, _ any) string { return input.(operation).String() },
}

// resolve decides the unanswered operations on one key, each of which could otherwise double the search.
//
// One whose value was seen took effect, at some time after its call. One whose value nobody saw is dropped. That
// changes no verdict: all but a write report the value that they found, so none can have depended on it.
func resolve(history []operation) []operation {
	var resolved []operation
	unanswered := map[string]operation{}
	for _, op := range history {
		if op.answered {
			resolved = append(resolved, op)
		} else if op.verb != read {
			unanswered[op.value] = op
		}
	}
	// The list grows as it is read, because a swap that took effect has seen a value in its turn.
	for i := 0; i < len(resolved); i++ {
		if op, seen := unanswered[resolved[i].found]; seen {
			delete(unanswered, op.value)
			op.found, op.reply = op.expected, math.MaxInt64
			resolved = append(resolved, op)
		}
	}
	return resolved
}

// anomaly is a key whose history was not shown to be linearizable.
type anomaly struct {
	key    string
	result porcupine.CheckResult
	info   porcupine.LinearizationInfo
}

func (a *anomaly) Error() string {
	if a.result == porcupine.Unknown {
		return fmt.Sprintf("the check of the history of %s ran out of time, which proves nothing", a.key)
	}
	return fmt.Sprintf("the history of %s is not linearizable", a.key)
}

// checkHistory returns the first anomaly, or nil. The timeout is for each key.
func checkHistory(history []operation, timeout time.Duration) *anomaly {
	byKey := map[string][]operation{}
	for _, op := range history {
		byKey[op.key] = append(byKey[op.key], op)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		var operations []porcupine.Operation
		for _, op := range resolve(byKey[key]) {
			operations = append(operations, porcupine.Operation{ClientId: op.client, Input: op, Call: int64(op.call), Return: int64(op.reply)})
		}
		if result, info := porcupine.CheckOperationsVerbose(register, operations, timeout); result != porcupine.Ok {
			return &anomaly{key: key, result: result, info: info}
		}
	}
	return nil
}

// finalReads turns what is stored at the end into a read of each key, so that the loss of a last write shows.
func finalReads(history []operation, stored map[string]string, at time.Duration) []operation {
	keys := sets.New[string]()
	for _, op := range history {
		keys.Insert(op.key)
	}
	var reads []operation
	for key := range keys {
		reads = append(reads, operation{client: clientCount, verb: read, key: key, found: stored[key], answered: true, call: at, reply: at})
	}
	return reads
}

func checkLedger(ledger, stored map[string]string) error {
	var lost []string
	for key, value := range ledger {
		if stored[key] != value {
			lost = append(lost, key)
		}
	}
	switch {
	case len(ledger) == 0:
		return errors.New("no write was acknowledged, which proves nothing")
	case len(lost) > 0:
		return errors.Errorf("%d of %d acknowledged writes are lost, such as %s", len(lost), len(ledger), slices.Min(lost))
	}
	return nil
}
