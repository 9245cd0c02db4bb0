package backup

import (
	"context"
	"slices"
	"time"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// claimedPurpose is what the EtcdSnapshot says of itself. Whoever creates one can make it say anything.
func claimedPurpose(s *etcdv1.EtcdSnapshot) snapshot.Purpose {
	switch label := s.Labels[etcdv1.SnapshotPurposeLabel]; {
	case label == etcdv1.PreRestorePurpose:
		return snapshot.PreRestore
	case label == etcdv1.PreUpgradePurpose:
		return snapshot.PreUpgrade
	case label == etcdv1.ContinuousPurpose:
		return snapshot.Continuous
	case !slotOf(s).IsZero():
		return snapshot.Scheduled
	}
	return snapshot.Manual
}

func preRestore(s *etcdv1.EtcdSnapshot) bool { return claimedPurpose(s) == snapshot.PreRestore }

// grantedPurpose lets one snapshot count as scheduled for each slot, going by what is stored. So those that only
// look scheduled evict no more than the schedule itself would.
func grantedPurpose(ctx context.Context, archive *snapshot.Archive, spec *etcdv1.Backup, s *etcdv1.EtcdSnapshot, now time.Time) (snapshot.Purpose, error) {
	if claimed := claimedPurpose(s); claimed != snapshot.Scheduled {
		return claimed, nil
	}
	var slot time.Time
	if slots, err := parseSchedule(spec); err == nil {
		slot = slots.latest(time.Time{}, now)
	}
	if slot.IsZero() {
		return snapshot.Manual, nil
	}
	since, err := archive.Since(ctx, slot)
	if slices.ContainsFunc(since, func(d snapshot.Description) bool {
		return d.Purpose == snapshot.Scheduled && d.Trust == snapshot.Authentic
	}) {
		return snapshot.Manual, nil
	}
	return snapshot.Scheduled, err
}
