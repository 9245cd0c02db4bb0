package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const megabyte = 1_000_000

type result struct {
	kind        string
	clusters    int
	firstStart  time.Duration
	peakBytes   int64
	runs        []oneRun
	withStreams []atRest
	inTrouble
}

type oneRun struct {
	startUp, failover time.Duration
	peakBytes         int64
	atRest
}

// A figure is read from each run.
type figure func(oneRun) float64

func resident(r oneRun) float64 { return float64(r.residentBytes) / megabyte }
func cores(r oneRun) float64    { return r.cores }

func (r result) sample(f figure) (s measure.Sample) {
	for _, run := range r.runs {
		s = append(s, f(run))
	}
	return s
}

func medianOf(f figure, decimals int, unit string) func(result) string {
	return func(r result) string {
		s := r.sample(f)
		if slices.Max(s) == 0 && unit == " s" {
			return "-"
		}
		return s.Show(measure.Unit{Decimals: decimals, Suffix: unit})
	}
}

func withStreams(cell func(result) string) func(result) string {
	return func(r result) string {
		if r.runs = nil; len(r.withStreams) == 0 {
			return "-"
		}
		for _, rest := range r.withStreams {
			r.runs = append(r.runs, oneRun{atRest: rest})
		}
		return cell(r)
	}
}

type results []result

var rows = []struct {
	title, target string
	cell          func(result) string
}{
	{"Clusters of three", "Target at 1000", func(r result) string { return fmt.Sprint(r.clusters, " ", r.kind) }},
	{"Resident at rest", "300 MB", medianOf(resident, 0, " MB")},
	{"Resident at the peak", "", func(r result) string { return fmt.Sprint(r.peakBytes/megabyte, " MB") }},
	{"Cores at rest", "0.2", medianOf(cores, 3, "")},
	{"API writes at rest", "0", medianOf(func(r oneRun) float64 { return float64(r.writes) }, 0, "")},
	{"Resident with a stream for each", "", withStreams(medianOf(resident, 0, " MB"))},
	{"Cores with a stream for each", "", withStreams(medianOf(cores, 3, ""))},
	{"Time between probes", "", medianOf(func(r oneRun) float64 { return r.pollPeriod.Seconds() }, 0, " s")},
	{"From a first start until all are probed", "", func(r result) string { return seconds(r.firstStart) }},
	{"From a kill until the other has probed all", "30 s", medianOf(func(r oneRun) float64 { return r.failover.Seconds() }, 1, " s")},
	{"From a start until all are probed", "30 s", medianOf(func(r oneRun) float64 { return r.startUp.Seconds() }, 1, " s")},
	{"Unreachable clusters", "100", func(r result) string { return fmt.Sprint(r.unreachable) }},
	{"Until status shows them all", "", func(r result) string { return seconds(r.allShown) }},
	{"Dead member shown, median and worst", "10 s", func(r result) string { return spread(r.shown) }},
	{"Confirmed unhealthy, median and worst", "", func(r result) string { return spread(r.confirmed) }},
}

func (all *results) print(to io.Writer) {
	if len(*all) == 0 {
		return
	}
	table := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table)
	for _, row := range rows {
		fmt.Fprint(table, row.title, "\t")
		for _, r := range *all {
			fmt.Fprint(table, row.cell(r), "\t")
		}
		fmt.Fprintln(table, row.target)
	}
	_ = table.Flush()
	for i, r := range (*all)[1:] {
		if last := (*all)[i]; last.kind == r.kind {
			fmt.Fprintf(to, "\nFrom %d to %d clusters, memory grows %.1f times and CPU %.1f times.\n",
				last.clusters, r.clusters, r.growthFrom(last, resident), r.growthFrom(last, cores))
		}
	}
}

func (r result) growthFrom(smaller result, f figure) float64 {
	return r.sample(f).Median() / smaller.sample(f).Median()
}

func seconds(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func spread(times []time.Duration) string {
	sorted := slices.Sorted(slices.Values(times))
	return seconds(sorted[len(sorted)/2]) + ", " + seconds(sorted[len(sorted)-1])
}
