package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

const megabyte = 1_000_000

type result struct {
	kind                          string
	clusters                      int
	firstStart, startUp, failover time.Duration
	peakBytes                     int64
	atRest
	inTrouble
}

type results []result

var rows = []struct {
	title, target string
	cell          func(result) string
}{
	{"Clusters of three", "Target at 1000", func(r result) string { return fmt.Sprint(r.clusters, " ", r.kind) }},
	{"Resident at rest", "300 MB", func(r result) string { return fmt.Sprint(r.residentBytes/megabyte, " MB") }},
	{"Resident at the peak", "", func(r result) string { return fmt.Sprint(r.peakBytes/megabyte, " MB") }},
	{"Cores at rest", "0.2", func(r result) string { return fmt.Sprintf("%.3f", r.cores) }},
	{"API writes at rest", "0", func(r result) string { return fmt.Sprint(r.writes) }},
	{"Time between probes", "", func(r result) string { return seconds(r.pollPeriod) }},
	{"From a first start until all are probed", "", func(r result) string { return seconds(r.firstStart) }},
	{"From a kill until the other has probed all", "30 s", func(r result) string { return seconds(r.failover) }},
	{"From a start until all are probed", "30 s", func(r result) string { return seconds(r.startUp) }},
	{"Unreachable clusters", "100", func(r result) string { return fmt.Sprint(r.unreachable) }},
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
				last.clusters, r.clusters, float64(r.residentBytes)/float64(last.residentBytes), r.cores/last.cores)
		}
	}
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
