package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

// comparisonLife is how long the manager believes a comparison. Those of the scale-up must not stand in for the next.
const comparisonLife = time.Minute

// compare has a member replaced, for which the manager compares the members before the join and before the removal.
func (t *trial) compare(ctx context.Context) error {
	t.raiseQuota()
	if err := t.establish(ctx); err != nil {
		return err
	}
	if _, err := t.growLarge(ctx); err != nil {
		return err
	}
	writers := startWriters(ctx, t.cluster)
	err := measure.Sleep(ctx, comparisonLife)
	start := time.Now()
	if err == nil {
		err = t.stage("replacement under writes", func() error { return t.replaceFollower(ctx) })
	}
	writers.stop()
	if err != nil {
		return err
	}
	log, err := os.ReadFile(t.manager.Log())
	if err != nil {
		return errors.WithStack(err)
	}
	spans := comparisons(string(log), start)
	if len(spans) == 0 {
		return errors.New("the manager's log shows no comparison")
	}
	var longest, total time.Duration
	for _, s := range spans {
		longest, total = max(longest, writers.longestGapIn(s)), total+s.end.Sub(s.start)
	}
	t.results.add(t.kind, figure{name: t.title("comparing"), unit: seconds, note: fmt.Sprint("in ", len(spans), " stretches")}, total.Seconds())
	t.results.add(t.kind, figure{name: t.title("longest time between any two commits while comparing"), unit: seconds, limit: new(0.5)}, longest.Seconds())
	t.results.add(t.kind, figure{name: t.title("the same in the whole replacement"), unit: seconds}, writers.longestGapIn(span{start: start, end: time.Now()}).Seconds())
	t.results.add(t.kind, figure{name: t.title("the same at rest"), unit: seconds, note: "in the half minute before"},
		writers.longestGapIn(span{start: start.Add(-comparisonLife / 2), end: start}).Seconds())
	return nil
}

// comparisons returns when, after start, the manager was comparing. It logs a step once that is over, so each is taken
// to have begun with the step before it.
func comparisons(log string, start time.Time) (spans []span) {
	previous, scanning := start, false
	for line := range strings.Lines(log) {
		m, ok := parseLogLine(line, start.Year())
		begins, ends := strings.Contains(line, "Hashing a member"), strings.Contains(line, "Hashed a member")
		if !ok || m.at.Before(start) || strings.Contains(line, `logger="events"`) || !begins && !ends && !strings.Contains(line, " action=") {
			continue
		}
		switch {
		case !scanning && !begins && !ends && !strings.Contains(line, "CompareHashes") && !strings.Contains(line, "ComparingData"):
		case len(spans) > 0 && spans[len(spans)-1].end.Equal(previous):
			spans[len(spans)-1].end = m.at
		default:
			spans = append(spans, span{start: previous, end: m.at})
		}
		previous, scanning = m.at, begins || scanning && !ends
	}
	return spans
}
