package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/objects"
	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/screen"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

func lsCommand(m *management) *cobra.Command {
	command := &cobra.Command{
		Use: "ls" + objectArguments, Short: "List the Kubernetes objects in a backup",
		Example: "  kubectl etcd snapshot ls prod-etcd --in shop --at '10m ago'\n  kubectl etcd snapshot ls --file snapshot.db deployments",
	}
	b, at := browserFlags(m, command), pointFlags(command, "at", "snapshot", "Read")
	b.addSelectorFlag(command)
	command.RunE = b.run(func(ctx context.Context) error {
		s, err := b.at(ctx, at)
		if err != nil {
			return err
		}
		defer s.Close()
		entries := []entry{}
		err = b.each(ctx, s, b.selection.Takes, func(key objects.Key, row changes.Row) {
			if e := b.decode(ctx, key, row); b.labelled(e) {
				e.Object = nil
				entries = append(entries, e)
			}
		})
		if err = cmp.Or(err, b.requireNamed(s, entries)); err != nil {
			return err
		}
		slices.SortFunc(entries, func(a, b entry) int { return a.Compare(b.Key) })
		return b.print(entries, func(s screen.Screen) { drawEntries(s, entries) })
	})
	return command
}

func drawEntries(s screen.Screen, entries []entry) {
	if len(entries) == 0 {
		s.Line(plain("No object matches."))
		return
	}
	var rows [][]screen.Text
	for _, e := range entries {
		rows = append(rows, []screen.Text{
			plain(e.Namespace), plain(e.String()), plain(fmt.Sprint(e.Revision)), plain(size(int64(e.Bytes))), screen.Warning.Say("%s", e.Unreadable),
		})
	}
	s.Table([]screen.Column{{Name: "NAMESPACE"}, {Name: "OBJECT"}, {Name: "REVISION", Spare: 1}, {Name: "SIZE", Spare: 2}, {Name: "UNREADABLE"}}, rows)
}

func getCommand(m *management) *cobra.Command {
	command := &cobra.Command{
		Use: "get" + objectArguments, Short: "Print Kubernetes objects of a backup, as YAML by default",
		Example: "  kubectl etcd snapshot get prod-etcd deployment/web --in shop --at 09:30",
	}
	b, at := browserFlags(m, command), pointFlags(command, "at", "snapshot", "Read")
	b.addSelectorFlag(command)
	b.addSecretsFlag(command)
	command.RunE = b.run(func(ctx context.Context) error {
		if b.selection.Everything() && b.labels.Empty() {
			return fail(exitUsage, "say which objects: give a type, TYPE/NAME, --in or --selector")
		}
		s, err := b.at(ctx, at)
		if err != nil {
			return err
		}
		defer s.Close()
		entries, err := b.read(ctx, s, b.selection.Takes)
		if err = cmp.Or(err, b.requireNamed(s, entries)); err != nil {
			return err
		}
		return cmp.Or(b.printObjects(entries), reportUnreadable(entries))
	})
	return command
}

// printObjects prints a List, as kubectl does, unless one object was asked for.
func (b *browser) printObjects(entries []entry) error {
	*b.format = cmp.Or(*b.format, asYAML)
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind("List")
	for _, e := range entries {
		if e.Object != nil && b.labelled(e) {
			list.Items = append(list.Items, *b.present(e.Object))
		}
	}
	switch one := b.selection.ByName() && len(entries) == 1; {
	case one && len(list.Items) == 1:
		return b.print(&list.Items[0], nil)
	case one:
		return nil
	}
	return b.print(list, nil)
}

func exportCommand(m *management) *cobra.Command {
	command := &cobra.Command{
		Use: "export (NAME | --file PATH) --out FILE", Short: "Write a plain snapshot of any moment, for etcdutl",
		Example: "  kubectl etcd snapshot export prod-etcd --at '2027-01-05 09:30' --out snapshot.db",
	}
	b, at := backupFlags(m, command), pointFlags(command, "at", "snapshot", "Write")
	out := command.Flags().String("out", "", "The file to write, which must not exist. It holds every Secret, unencrypted")
	command.RunE = b.run(func(ctx context.Context, args []string) error {
		if len(args) > 0 || *out == "" {
			return fail(exitUsage, "usage: %s", command.UseLine())
		}
		s, err := b.at(ctx, at)
		if err != nil {
			return err
		}
		defer s.Close()
		if err := s.WriteSnapshot(ctx, *out, s.revision); err != nil {
			return errors.WithMessage(err, "--out")
		}
		fmt.Printf("Wrote revision %d to %s.\n", s.revision, *out)
		return nil
	})
	return command
}
