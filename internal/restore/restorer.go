// Package restore finds the snapshot of a restore, and streams it to a host. The planner decides on each phase,
// and the package action stops and starts the members.
package restore

import (
	"context"
	"strings"

	"github.com/pkg/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/credentials"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
)

// Restorer carries out the steps of a restore that read a snapshot.
type Restorer struct {
	Objects  *inventory.Objects
	Editor   editor.Editor
	Keyring  *credentials.Keyring
	Events   status.Events
	Stores   backup.Stores
	Transfer *Transfer
}

// FindSnapshot pins the source, so that a restore which resumes does not come upon a later one.
func (r Restorer) FindSnapshot(ctx context.Context, record plan.Record) error {
	archive, found, err := r.source().open(ctx)
	if err != nil {
		r.Transfer.Fail(err)
		return nil
	}
	archive.Close()
	if err := status.ReportTrust(ctx, r.Editor, r.Objects, found.Description); err != nil {
		return err
	}
	source := sourceOf(found)
	source.Moment = record.Restore.Source.Moment
	record.Restore.Source = source
	record.Restore.After = max(record.Restore.After, found.Highest)
	return r.Keyring.WriteRecord(ctx, record)
}

// pinInitialSnapshot records whether the snapshot is authentic before any host has it, and holds the source to that one.
// It returns false if it cannot be sent now.
func (r Restorer) pinInitialSnapshot(ctx context.Context, source *snapshotSource) (bool, error) {
	archive, found, err := source.open(ctx)
	if err != nil {
		r.Transfer.Fail(err)
		return false, nil
	}
	archive.Close()
	record := r.Objects.Record.Record
	source.target, record.Unauthenticated = targetOf(sourceOf(found)), found.Name
	if found.Trust == snapshot.Authentic {
		source.caution, record.Unauthenticated = snapshot.OnlyAuthentic, ""
	}
	if record.Unauthenticated != r.Objects.Record.Unauthenticated {
		err = r.Keyring.WriteRecord(ctx, record)
	}
	return err == nil, err
}

// SendSnapshot only begins the transfer, which may take far longer than a pass. The host runs etcd of that version,
// and dial makes a connection to it for the transfer alone.
func (r Restorer) SendSnapshot(ctx context.Context, request agent.RestoreRequest, version string, dial func() probe.Agent) error {
	source := r.source()
	if r.Objects.Record.Restore.Name == "" {
		if pinned, err := r.pinInitialSnapshot(ctx, &source); !pinned {
			return err
		}
	}
	warn := r.Events.UnauthenticatedWarning()
	host := dial()
	r.Transfer.begin(ctx, func(ctx context.Context) error {
		defer host.Close()
		archive, found, err := source.open(ctx)
		if err != nil {
			return err
		}
		defer archive.Close()
		if !plan.Opens(version, found.Version) {
			return final(errors.Errorf("the snapshot %s is from etcd %s, which %s cannot open: raise cloudInitConfig.version", found.Name, found.Version, version))
		}
		if found.Trust != snapshot.Authentic {
			warn(found.Description)
		}
		body, err := archive.ReadChain(ctx, found)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		request.Size, request.After = found.Bytes(), max(request.After, found.Highest)
		if request.Changes = found.ChangeBytes(); request.Changes > 0 {
			request.Revision = found.Last
		}
		return errors.WithMessage(host.Restore(ctx, request, body), "sending "+found.Name+" to "+request.Name)
	})
	return nil
}

// CheckPreRestore fails for an EtcdSnapshot that a restore has made and no longer waits for. It could otherwise copy
// the restored cluster, under the name that is meant to undo the restore.
func CheckPreRestore(ctx context.Context, live client.Reader, etcd *etcdv1.EtcdadmCluster, name string) error {
	if !strings.HasPrefix(name, inventory.OldDataPrefix(etcd)) {
		return nil
	}
	record, err := inventory.ReadRecord(ctx, live, etcd)
	if err != nil {
		return err
	}
	if o := (inventory.Objects{Etcd: etcd, Record: record}); record.Restore.Phase != plan.Verifying || (o.OldDataName() != name && o.OldDataAgainName() != name) {
		return snapshot.Unusable("its restore no longer waits for it, so the members may not hold the data that it was to save")
	}
	return nil
}
