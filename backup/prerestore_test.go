package backup

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

func TestAPreRestoreSnapshotThatItsRestoreHasLeftStoresNothing(t *testing.T) {
	t.Parallel()
	s, checksLeft := newSite(t, keep(2), "a"), map[string]int{"before-the-copy": 0, "during-the-copy": 1, "in-time": 2}
	s.CheckPreRestore = func(_ context.Context, _ *etcdv1.EtcdadmCluster, name string) error {
		if checksLeft[name]--; checksLeft[name] < 0 {
			return snapshot.Unusable("it has gone on")
		}
		return nil
	}
	for _, name := range []string{"before-the-copy", "during-the-copy"} {
		s.Expect(s.run(labelled(name, etcdv1.PreRestorePurpose))).To(in(etcdv1.FailedPhase, "it has gone on"))
	}
	s.Expect(s.run(labelled("in-time", etcdv1.PreRestorePurpose))).To(completed("Stored"))
	s.Expect(s.run(manual("other"))).To(completed("Stored"))
	s.Expect(s.storedNames()).To(ConsistOf("in-time", "other"))
}
