package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
)

type moment struct {
	at           time.Time
	source, text string
}

// printTimeline merges the hosts' boots with the manager's log, and shows the time since the line before.
func (t *trial) printTimeline(out io.Writer, s span) error {
	log, err := os.ReadFile(t.manager.Log())
	if err != nil {
		return errors.WithStack(err)
	}
	moments := []moment{{s.start, "bench", "Start"}, {s.end, "bench", "End"}}
	if t.readyAt.After(s.start) {
		moments = slices.Insert(moments, 1, moment{t.readyAt, "bench", "Status is ready"})
	}
	for _, h := range s.newHosts {
		moments = append(moments, moment{h.CreatedAt(), "host", h.Name() + " is being made"}, moment{h.UpAt(), "host", h.Name() + " is up"})
	}
	for line := range strings.Lines(string(log)) {
		// Events repeat the line before them.
		if !strings.Contains(line, t.cluster.Namespace) || strings.Contains(line, `logger="events"`) {
			continue
		}
		if m, ok := parseLogLine(line, s.start.Year()); ok && m.at.After(s.start) && m.at.Before(s.end) {
			moments = append(moments, m)
		}
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return a.at.Compare(b.at) })
	previous := s.start
	for _, m := range moments {
		fmt.Fprintf(out, "    %7.3f  %+7.3f  %-7s  %s\n", m.at.Sub(s.start).Seconds(), m.at.Sub(previous).Seconds(), m.source, m.text)
		previous = m.at
	}
	return nil
}

var (
	klogLine = regexp.MustCompile(`^[IWE](\d{4} [\d:.]+) [^\]]*\] (.*)`)
	// boilerplate is what controller-runtime adds to every line.
	boilerplate = regexp.MustCompile(` (controller\w*|Etcdadm\w+|namespace|name|reconcileID)="[^"]*"`)
)

// parseLogLine reads a line of klog, whose times are local and have no year.
func parseLogLine(line string, year int) (moment, bool) {
	parts := klogLine.FindStringSubmatch(line)
	if parts == nil {
		return moment{}, false
	}
	at, err := time.ParseInLocation("2006 0102 15:04:05.000000", fmt.Sprint(year, " ", parts[1]), time.Local)
	return moment{at, "manager", boilerplate.ReplaceAllString(parts[2], "")}, err == nil
}
