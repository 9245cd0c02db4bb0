package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/objects"
	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/screen"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

func historyCommand(m *management) *cobra.Command {
	command := &cobra.Command{
		Use: "history (NAME | --file PATH) TYPE/NAME", Short: "List every stored version of an object, and when it was deleted",
		Example: "  kubectl etcd snapshot history prod-etcd namespace/shop --since '2h ago'",
	}
	b := browserFlags(m, command)
	b.addSecretsFlag(command)
	sinceText := command.Flags().String("since", "", "Download only what is needed from this time on; the default is all backups")
	command.RunE = b.run(func(ctx context.Context) (err error) {
		if !b.selection.ByName() {
			return fail(exitUsage, "usage: %s", command.UseLine())
		}
		var since time.Time
		if *sinceText != "" {
			if since, err = parseTime("since", *sinceText, b.now()); err != nil {
				return err
			}
		}
		h := &objects.History{Decoder: b.decoder, Selection: b.selection, Prefix: b.prefix}
		if b.archive == nil {
			err = b.historyOfFile(ctx, h)
		} else {
			err = b.historyOfArchive(ctx, h, since)
		}
		if len(h.Versions) == 0 {
			return cmp.Or(err, errors.New("no backup has that object: kubectl etcd snapshot ls lists those of one moment"))
		}
		return cmp.Or(b.printHistory(h.Versions), err)
	})
	return command
}

func (b *browser) historyOfFile(ctx context.Context, h *objects.History) error {
	s, err := b.fileAt(ctx, b.file, snapshot.Target{})
	if err != nil {
		return err
	}
	defer s.Close()
	return h.AddSnapshot(ctx, "", time.Time{}, func(visit changes.Visitor) error { return s.History(ctx, s.Revision, visit) })
}

// historyOfArchive reads the windows, and the snapshots that lie in none. It goes on after one that cannot be used.
func (b *browser) historyOfArchive(ctx context.Context, h *objects.History, since time.Time) error {
	windows, err := b.archive.Windows(ctx, b.caution())
	if err != nil {
		return err
	}
	snapshots, err := b.archive.Since(ctx, since)
	if err != nil {
		return err
	}
	type part struct {
		from time.Time
		find func() (snapshot.Chain, error)
	}
	var parts []part
	var unusable error
	notes := screen.On(os.Stderr)
	warn := func(err error) {
		notes.Line(screen.Warning.Say("Warning: %v.", err))
		unusable = fail(exitAttention, "some backups cannot be read, so versions may be missing")
	}
	for _, w := range windows {
		if w.To.Before(since) {
			continue
		}
		parts = append(parts, part{w.First.TakenAt, func() (snapshot.Chain, error) { return b.archive.Whole(ctx, w, since, b.caution()) }})
		if notes.Line(screen.Plain.Say("Changes were recorded from %s.", w)); w.Fault != nil {
			warn(w.Fault)
		}
	}
	for _, d := range snapshots {
		holds := func(w snapshot.Window) bool {
			return w.Stream.ClusterID == d.ClusterID && !d.TakenAt.Before(w.First.TakenAt) && (!d.TakenAt.After(w.To) || d.Revision <= w.ToRevision)
		}
		if !slices.ContainsFunc(windows, holds) && !d.Disputed {
			parts = append(parts, part{d.TakenAt, func() (snapshot.Chain, error) { return b.archive.Find(ctx, snapshot.Target{Name: d.ID()}, b.caution()) }})
		}
	}
	slices.SortFunc(parts, func(a, b part) int { return a.from.Compare(b.from) })
	for _, p := range parts {
		chain, err := p.find()
		if err == nil {
			err = b.addChain(ctx, h, chain)
		}
		if errors.Is(err, snapshot.ErrUnusable) {
			warn(err)
		} else if err != nil {
			return err
		}
	}
	return unusable
}

// addChain keeps only the snapshot on disk, since a window's changes may be far larger.
func (b *browser) addChain(ctx context.Context, h *objects.History, chain snapshot.Chain) error {
	backup, err := b.archive.ReadChain(ctx, chain)
	if err != nil {
		return err
	}
	defer func() { _ = backup.Close() }()
	base, err := openStream(ctx, io.LimitReader(backup, chain.Size), 0)
	if err != nil {
		return err
	}
	defer base.Close()
	by := chain.CopiedAt
	if by.IsZero() {
		by = chain.TakenAt
	}
	if err := h.AddSnapshot(ctx, chain.Name, by, func(visit changes.Visitor) error { return base.History(ctx, base.Revision, visit) }); err != nil {
		return err
	}
	_, err = changes.Read(io.LimitReader(backup, chain.ChangeBytes()), base.Revision, chain.Last, changes.Visitor{Change: func(c changes.Change) error {
		h.AddChange(ctx, c)
		return nil
	}})
	return err
}

func (b *browser) printHistory(versions []objects.Version) error {
	var rows [][]screen.Text
	for _, v := range versions {
		revision, at := "", ""
		if v.Revision != 0 {
			revision = fmt.Sprint(v.Revision)
		}
		if v.Recorded {
			at = v.By.UTC().Format("2006-01-02T15:04:05.000Z")
		} else if !v.By.IsZero() {
			at = "<" + v.By.UTC().Add(time.Second-1).Format(time.RFC3339)
		}
		tone := map[objects.Event]screen.Tone{objects.Deleted: screen.Bad, objects.Terminating: screen.Warning}[v.Event]
		rows = append(rows, []screen.Text{plain(revision), plain(at), tone.Say("%s", v.Event), plain(v.Namespace), plain(v.String()), plain(cmp.Or(v.Unreadable, lastManager(v)))})
		b.present(v.Object)
	}
	return b.print(versions, func(s screen.Screen) {
		s.Table([]screen.Column{{Name: "REVISION"}, {Name: "TIME"}, {Name: "EVENT"}, {Name: "NAMESPACE", Spare: 1}, {Name: "OBJECT", Spare: 2}, {Name: "MANAGER", Spare: 3}}, rows)
		if flag := beforeDeletion(versions); flag != "" {
			s.Gap()
			s.Line(screen.Plain.Say("To have it as it was before its last deletion, give get or recover %s", flag))
		}
	})
}

// lastManager is who had last set a field. A deletion sets none.
func lastManager(v objects.Version) string {
	if v.Object == nil || v.Event == objects.Terminating || len(v.Object.GetManagedFields()) == 0 {
		return ""
	}
	return slices.MaxFunc(v.Object.GetManagedFields(), func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(a.Time, &metav1.Time{}).Compare(cmp.Or(b.Time, &metav1.Time{}).Time)
	}).Manager
}

// beforeDeletion is the flag for the last moment before the last deletion began. A namespace's objects go after that.
func beforeDeletion(versions []objects.Version) string {
	for _, v := range slices.Backward(versions) {
		switch {
		case v.Before.Snapshot != "":
			return "--snapshot " + v.Before.Snapshot
		case v.Before.Revision != 0:
			return fmt.Sprint("--at-revision ", v.Before.Revision)
		}
	}
	return ""
}
