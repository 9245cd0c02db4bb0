package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

const (
	// etcdWait is the least time in which etcd lets three new members join.
	etcdWait   = 5200 * time.Millisecond
	ratioLimit = 1.3
	// gapLimit is the target for the time between two commits, in seconds.
	gapLimit = 0.25
)

type unit struct {
	decimals int
	suffix   string
}

var (
	seconds   = unit{2, " s"}
	times     = unit{2, " x"}
	megabytes = unit{1, " MB"}
	count     = unit{0, ""}
)

// sample holds one value for each run.
type sample []float64

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s sample) show(u unit) string {
	text := fmt.Sprintf("%.*f%s", u.decimals, s.median(), u.suffix)
	if len(s) > 1 {
		text += fmt.Sprintf(" (%.*f-%.*f)", u.decimals, slices.Min(s), u.decimals, slices.Max(s))
	}
	return text
}

// verdict judges the median, and does not let it hide a run that missed.
func (s sample) verdict(limit float64, u unit) string {
	over := len(slices.DeleteFunc(slices.Clone(s), func(value float64) bool { return value <= limit }))
	switch {
	case s.median() > limit:
		return fmt.Sprintf("%g%s: MISSED", limit, u.suffix)
	case over > 0:
		return fmt.Sprintf("%g%s: met, but MISSED in %d of %d runs", limit, u.suffix, over, len(s))
	}
	return fmt.Sprintf("%g%s: met", limit, u.suffix)
}

// operation is something that is timed against a floor.
type operation struct {
	name, note string
	// containerRatio, unless zero, is a target for the median on container hosts, beside ratioLimit.
	containerRatio float64
}

type operationRow struct {
	operation
	kind                        labv1.HostKind
	took, hostsUp, floor, ratio sample
}

// figure is something that is measured without a floor.
type figure struct {
	name, note string
	unit       unit
	limit      *float64
}

type figureRow struct {
	figure
	kind   labv1.HostKind
	values sample
}

// results keeps its rows in the order in which they were first measured.
type results struct {
	operations []operationRow
	figures    []figureRow
}

func (r *results) addSpan(kind labv1.HostKind, o operation, s span) {
	i := slices.IndexFunc(r.operations, func(row operationRow) bool { return row.kind == kind && row.name == o.name })
	if i < 0 {
		i, r.operations = len(r.operations), append(r.operations, operationRow{operation: o, kind: kind})
	}
	took, floor := s.end.Sub(s.start).Seconds(), (s.hostsUp() + etcdWait).Seconds()
	row := &r.operations[i]
	row.took = append(row.took, took)
	row.hostsUp = append(row.hostsUp, s.hostsUp().Seconds())
	row.floor = append(row.floor, floor)
	row.ratio = append(row.ratio, took/floor)
	fmt.Printf("  %s: %.2f s, with a floor of %.2f s\n", o.name, took, floor)
}

func (r *results) add(kind labv1.HostKind, f figure, value float64) {
	i := slices.IndexFunc(r.figures, func(row figureRow) bool { return row.kind == kind && row.name == f.name })
	if i < 0 {
		i, r.figures = len(r.figures), append(r.figures, figureRow{figure: f, kind: kind})
	}
	r.figures[i].values = append(r.figures[i].values, value)
	fmt.Printf("  %s: %s\n", f.name, sample{value}.show(f.unit))
}

// besideOperation returns what the same row of other results shows, if they have it.
func (r *results) besideOperation(row operationRow) string {
	if i := slices.IndexFunc(r.operations, func(o operationRow) bool { return o.kind == row.kind && o.name == row.name }); i >= 0 {
		return r.operations[i].ratio.show(times)
	}
	return ""
}

func (r *results) besideFigure(row figureRow) string {
	if i := slices.IndexFunc(r.figures, func(f figureRow) bool { return f.kind == row.kind && f.name == row.name }); i >= 0 {
		return r.figures[i].values.show(row.unit)
	}
	return ""
}

func (r *results) print(out io.Writer, released *results) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }
	line("\nEach figure is the median of its runs, with their range.")
	if len(r.operations) > 0 {
		line(fmt.Sprintf("The floor is the time until the last new host was up, plus %g s for etcd.\n", etcdWait.Seconds()))
		line("HOSTS", "OPERATION", "TIME", "HOSTS UP", "FLOOR", "RATIO", "LAST RELEASE", "TARGET", "NOTE")
	}
	for _, row := range r.operations {
		verdict := row.ratio.verdict(ratioLimit, times)
		if row.kind == labv1.Container && row.containerRatio > 0 {
			verdict += "; " + row.ratio.verdict(row.containerRatio, times)
		}
		line(string(row.kind), row.name, row.took.show(seconds), row.hostsUp.show(seconds), row.floor.show(seconds), row.ratio.show(times),
			released.besideOperation(row), verdict, row.note)
	}
	if len(r.figures) > 0 {
		line("\nHOSTS", "FIGURE", "VALUE", "LAST RELEASE", "TARGET", "NOTE")
	}
	for _, row := range r.figures {
		verdict := ""
		if row.limit != nil {
			verdict = row.values.verdict(*row.limit, row.unit)
		}
		line(string(row.kind), row.name, row.values.show(row.unit), released.besideFigure(row), verdict, row.note)
	}
	_ = table.Flush() // There is nowhere else to say that the output is broken.
}
