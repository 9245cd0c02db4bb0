package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/when"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// point is the flags that name a point in a cluster's past. With none of them, it is the latest that is stored.
type point struct {
	command        *cobra.Command
	flag           string
	time, snapshot string
	revision       int64
}

// momentFlags adds --FLAG and --FLAG-revision. Their help begins with verb.
func momentFlags(command *cobra.Command, flag, verb string) *point {
	p := &point{command: command, flag: flag}
	command.Flags().StringVar(&p.time, flag, "", verb+" this time, such as "+when.Examples+"; without a zone it is local")
	command.Flags().Int64Var(&p.revision, flag+"-revision", 0, verb+" this revision")
	return p
}

// pointFlags also adds one for a snapshot's name.
func pointFlags(command *cobra.Command, flag, snapshotFlag, verb string) *point {
	p := momentFlags(command, flag, verb)
	command.Flags().StringVar(&p.snapshot, snapshotFlag, "", verb+" the snapshot of this name")
	command.MarkFlagsMutuallyExclusive(flag, flag+"-revision", snapshotFlag)
	return p
}

func (p *point) given() bool {
	return p.snapshot != "" || p.command.Flags().Changed(p.flag) || p.command.Flags().Changed(p.flag+"-revision")
}

// target refuses an empty time and a revision of zero, which are a script's unset variables.
func (p *point) target(now time.Time) (snapshot.Target, error) {
	if p.command.Flags().Changed(p.flag+"-revision") && p.revision < 1 {
		return snapshot.Target{}, fail(exitUsage, "--%s-revision: revisions begin at 1", p.flag)
	}
	if !p.command.Flags().Changed(p.flag) {
		return snapshot.Target{Name: p.snapshot, Revision: p.revision}, nil
	}
	at, err := parseTime(p.flag, p.time, now)
	return snapshot.Target{Time: at}, err
}

// parseTime takes now in whole seconds, rounded down.
func parseTime(flag, text string, now time.Time) (time.Time, error) {
	at, err := when.Parse(text, now.Local())
	switch {
	case err != nil:
		return at, fail(exitUsage, "--%s: %v", flag, err)
	case at.Year() < 1970:
		return at, fail(exitUsage, "--%s: %q is before any backup", flag, text)
	case at.After(now.Add(time.Second)):
		return at, fail(exitUsage, "--%s: %q is %s, which is in the future: add the day or the zone", flag, text, at.UTC().Format(time.RFC3339))
	}
	return at.UTC(), nil
}
