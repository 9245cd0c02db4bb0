package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"filippo.io/age"
	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/screen"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/storage"
)

// backups is what a command reads: a cluster's storage, a copy of its folder, or one snapshot file.
type backups struct {
	*management
	file, identityFile, signingKeyFile string
	unauthenticated                    bool

	identities []age.Identity
	// etcd is nil with --file, and archive for one file.
	etcd    *etcdv1.EtcdadmCluster
	archive *snapshot.Archive
}

func backupFlags(m *management, command *cobra.Command) *backups {
	b, flags := &backups{management: m}, command.Flags()
	command.ValidArgsFunction = m.firstName(clusterKind)
	flags.StringVarP(&b.file, "file", "f", "", "Read this snapshot, or this copy of a cluster's backup folder, in place of NAME's storage")
	flags.StringVar(&b.identityFile, "identity", "", "A file with the private keys of age, as age-keygen writes it")
	flags.StringVar(&b.signingKeyFile, "signing-key", "", "A file with the key that has signed the folder in --file, unless --identity has")
	flags.BoolVar(&b.unauthenticated, "allow-unauthenticated", false, "Accept backups that no known key has signed")
	return b
}

// run opens the backups, and calls body with the arguments that follow the cluster's name.
func (b *backups) run(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		switch {
		case slices.Contains(args, ""), emptyFlag(command) != "":
			return fail(exitUsage, "%s is empty, as a script's unset variable would be", cmp.Or(emptyFlag(command), "an argument"))
		case b.file == "" && len(args) == 0:
			return fail(exitUsage, "give the name of an EtcdadmCluster, or --file; see %s --help", command.CommandPath())
		case b.file != "" && command.Flags().Changed("namespace"):
			return fail(exitUsage, "--namespace is that of an EtcdadmCluster: for the objects of a namespace, use --in")
		case b.file != "" && (command.Flags().Changed("context") || command.Flags().Changed("kubeconfig")):
			return fail(exitUsage, "--kubeconfig and --context are for the management cluster, which --file does not use: see --%s", workloadFlag)
		case b.file == "":
			if err := b.findCluster(ctx, args[0]); err != nil {
				return err
			}
			args = args[1:]
		}
		err := b.open(ctx)
		if err == nil {
			err = body(ctx, args)
		}
		if b.archive != nil {
			b.archive.Close()
		}
		// From here on a fault is not the management cluster's, as explain would take it to be.
		if err != nil && ctx.Err() == nil && !errors.As(err, new(failure)) {
			return fail(exitError, "%v", err)
		}
		return err
	}
}

// emptyFlag names one that was given without a value, which would otherwise select more than was meant.
func emptyFlag(command *cobra.Command) (name string) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.String() == "" {
			name = "--" + flag.Name
		}
	})
	return name
}

func (b *backups) findCluster(ctx context.Context, name string) (err error) {
	if err := b.connect(); err != nil {
		return err
	}
	switch b.etcd, err = b.cluster(ctx, name); {
	case err != nil:
		return err
	case b.etcd.Spec.Backup == nil:
		return fail(exitError, "%s has no backups: set spec.backup.storage", name)
	case b.etcd.Spec.Backup.Storage.Folder != nil:
		return fail(exitError, "%s keeps its backups in the manager's folder: copy or mount its part of that, and pass it as --file", name)
	}
	return nil
}

func (b *backups) open(ctx context.Context) (err error) {
	if b.identities, err = readIdentities(b.identityFile); err != nil {
		return err
	}
	if b.etcd != nil {
		spec := b.etcd.Spec.Backup
		b.archive, err = storage.Stores{Reader: b.Client, OwnIdentity: true}.
			OpenWithIdentities(ctx, b.etcd.Namespace, spec.Storage, spec.Encryption, client.ObjectKeyFromObject(b.etcd), b.identities)
	} else if err = b.openCopy(); err != nil {
		return errors.WithMessage(err, "--file")
	}
	if b.archive != nil && (b.etcd == nil || b.identityFile != "") {
		b.archive.IdentityPlace = "--identity"
	}
	return err
}

// openCopy opens nothing if --file is no folder.
func (b *backups) openCopy() error {
	if info, err := os.Stat(b.file); err != nil || !info.IsDir() {
		return err
	}
	keys := storage.GivenKeys{Private: b.identities, Places: "--identity or --signing-key"}
	if b.signingKeyFile != "" {
		key, err := readKeyFile(b.signingKeyFile)
		if err != nil {
			return errors.WithMessage(err, "--signing-key")
		}
		keys.Signing = [][]byte{bytes.TrimSpace(key)}
	}
	var err error
	b.archive, err = storage.OpenCopy(b.file, keys)
	return err
}

func (b *backups) caution() snapshot.Caution {
	if b.unauthenticated {
		return snapshot.AllowUnauthenticated
	}
	return snapshot.AuthenticOrOlder
}

// state is etcd's keys at one revision.
type state struct {
	*keyspace.File
	revision int64
	// label names it for people.
	label string
}

// at tells on standard error which state it has found. The caller closes it.
func (b *backups) at(ctx context.Context, p *point) (s state, err error) {
	target, err := p.target(b.now())
	if err != nil {
		return s, err
	}
	if b.archive == nil {
		return b.fileAt(ctx, b.file, target)
	}
	chain, err := b.archive.Find(ctx, target, b.caution())
	if err != nil {
		return s, err
	}
	backup, err := b.archive.ReadChain(ctx, chain)
	if err != nil {
		return s, err
	}
	defer func() { _ = backup.Close() }()
	if s.File, err = openStream(ctx, backup, chain.ChangeBytes()); err != nil {
		return s, err
	}
	s.revision, s.label = s.Revision, "the snapshot "+chain.Name
	if chain.Stream.ClusterID != "" {
		s.revision, s.label = chain.Last, fmt.Sprintf("revision %d", chain.Last)
	}
	notes := screen.On(os.Stderr)
	notes.Line(screen.Plain.Say("Reading %s, which has every write from before %s.", s.label, chain.CompleteAt.UTC().Format(time.RFC3339)))
	if chain.Trust != snapshot.Authentic {
		notes.Line(screen.Warning.Say("Warning: it is not authenticated, so whoever can write to the storage could have made it."))
	}
	return s, nil
}

// openStream copies a snapshot or a bundle into a file, and deletes that as soon as it is open: it holds every Secret.
func openStream(ctx context.Context, from io.Reader, changeBytes int64) (*keyspace.File, error) {
	file, err := os.CreateTemp("", "kubectl-etcd-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	// A read of a pipe ends with no context.
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(file, from)
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err = cmp.Or(err, file.Close()); errors.Is(err, syscall.ENOSPC) {
		return nil, errors.WithMessage(err, "the backup needs room in TMPDIR")
	} else if err != nil {
		return nil, err
	}
	return keyspace.Open(file.Name(), changeBytes)
}
