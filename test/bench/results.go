package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const (
	// etcdWait is the least time in which etcd lets three new members join.
	etcdWait   = 5200 * time.Millisecond
	ratioLimit = 1.3
	// gapLimit is the target for the time between two commits, in seconds.
	gapLimit = 0.25
)

var (
	seconds   = measure.Unit{Decimals: 2, Suffix: " s"}
	times     = measure.Unit{Decimals: 2, Suffix: " x"}
	megabytes = measure.Unit{Decimals: 1, Suffix: " MB"}
	count     = measure.Unit{}
)

// judge goes by the median, and does not let it hide a run that missed.
func judge(s measure.Sample, limit float64, u measure.Unit) string {
	over := len(slices.DeleteFunc(slices.Clone(s), func(value float64) bool { return value <= limit }))
	switch {
	case s.Median() > limit:
		return fmt.Sprintf("%g%s: MISSED", limit, u.Suffix)
	case over > 0:
		return fmt.Sprintf("%g%s: met, but MISSED in %d of %d runs", limit, u.Suffix, over, len(s))
	}
	return fmt.Sprintf("%g%s: met", limit, u.Suffix)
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
	took, hostsUp, floor, ratio measure.Sample
}

// figure is something that is measured without a floor.
type figure struct {
	name, note string
	unit       measure.Unit
	limit      *float64
}

type figureRow struct {
	figure
	kind   labv1.HostKind
	values measure.Sample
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
	fmt.Printf("  %s: %s\n", f.name, measure.Sample{value}.Show(f.unit))
}

// besideOperation returns what the same row of other results shows, if they have it.
func (r *results) besideOperation(row operationRow) string {
	if i := slices.IndexFunc(r.operations, func(o operationRow) bool { return o.kind == row.kind && o.name == row.name }); i >= 0 {
		return r.operations[i].ratio.Show(times)
	}
	return ""
}

func (r *results) besideFigure(row figureRow) string {
	if i := slices.IndexFunc(r.figures, func(f figureRow) bool { return f.kind == row.kind && f.name == row.name }); i >= 0 {
		return r.figures[i].values.Show(row.unit)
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
		verdict := judge(row.ratio, ratioLimit, times)
		if row.kind == labv1.Container && row.containerRatio > 0 {
			verdict += "; " + judge(row.ratio, row.containerRatio, times)
		}
		line(string(row.kind), row.name, row.took.Show(seconds), row.hostsUp.Show(seconds), row.floor.Show(seconds), row.ratio.Show(times),
			released.besideOperation(row), verdict, row.note)
	}
	if len(r.figures) > 0 {
		line("\nHOSTS", "FIGURE", "VALUE", "LAST RELEASE", "TARGET", "NOTE")
	}
	for _, row := range r.figures {
		verdict := ""
		if row.limit != nil {
			verdict = judge(row.values, *row.limit, row.unit)
		}
		line(string(row.kind), row.name, row.values.Show(row.unit), released.besideFigure(row), verdict, row.note)
	}
	_ = table.Flush() // There is nowhere else to say that the output is broken.
}
