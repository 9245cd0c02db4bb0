// Package etcdlog finds in etcd's output the reason why it exited.
package etcdlog

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

const maxLineBytes = 16 << 10

var (
	// consoleLine is a line of --log-format=console: time, level, caller, then the message and its fields.
	consoleLine = regexp.MustCompile(`^\S+\t(warn|panic|fatal)\t\S+\t([^\t]*)(?:\t(\{.*))?`)
	// plainLine is how the flag package, the Go runtime and the shell report that etcd cannot go on.
	plainLine = regexp.MustCompile(`^(flag provided but not defined|invalid (boolean )?value |panic: |fatal error: )|: exec: `)
	// ephemeralPort is the local end in an error of package net.
	ephemeralPort = regexp.MustCompile(`\S+:[0-9]+->`)
)

// Reason is a writer for the output of one run of etcd. Its memory is bounded. The zero value is ready to use.
type Reason struct {
	line []byte
	text string
	// tail is a ring of the starts of the last lines, and count is how many there have been.
	tail  [agent.MaxLogLines][]byte
	count int
}

// Write never fails.
func (r *Reason) Write(p []byte) (int, error) {
	for chunk := range bytes.Lines(p) {
		r.line = append(r.line, chunk[:min(len(chunk), maxLineBytes-len(r.line))]...)
		if chunk[len(chunk)-1] != '\n' {
			break
		}
		if text := fatal(bytes.TrimSpace(r.line)); text != "" {
			r.text = errtext.Printable(ephemeralPort.ReplaceAllString(text, ""))
		}
		// One byte more than fits shows that a line was cut.
		slot := &r.tail[r.count%len(r.tail)]
		*slot = append((*slot)[:0], r.line[:min(len(r.line), agent.MaxLogLineBytes+1)]...)
		r.count++
		r.line = r.line[:0]
	}
	return len(p), nil
}

// String returns the last complaint that etcd does not survive, without its time, or "" if there was none.
func (r *Reason) String() string {
	return r.text
}

// Lines returns the last lines, fit for EtcdStatus.Log.
func (r *Reason) Lines() []string {
	var lines []string
	for i := max(0, r.count-len(r.tail)); i < r.count; i++ {
		if line := agent.LogLine(string(r.tail[i%len(r.tail)])); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func fatal(line []byte) string {
	if bytes.HasPrefix(line, []byte(`{"level":"info"`)) {
		return ""
	}
	var entry struct{ Level, Msg, Error string }
	if json.Unmarshal(line, &entry) != nil {
		match := consoleLine.FindSubmatch(line)
		if match == nil {
			if plainLine.Match(line) {
				return string(line)
			}
			return ""
		}
		_ = json.Unmarshal(match[3], &entry) // The fields are optional.
		entry.Level, entry.Msg = string(match[1]), string(match[2])
	}
	switch {
	case entry.Level != "fatal" && entry.Level != "panic" && entry.Msg != "failed to verify flags" && entry.Msg != "failed to start":
		return ""
	case entry.Error == "":
		return entry.Msg
	case entry.Msg == "discovery failed":
		// etcd says this of every failure to start.
		return entry.Error
	}
	return entry.Msg + ": " + entry.Error
}
