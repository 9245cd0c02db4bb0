package sim

import (
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestCertificatesThatEndedWhileTheManagerWasOffAreRenewedInPlace(t *testing.T) {
	start := replicas(3)
	start.handover = plan.None
	s := stage(t, start)
	s.advance(validity + day)
	s.finish()
	s.expect("renew m1, renew m2, renew m3, reissue")
}

func TestTheCAIsRotatedWhicheverWriteIsCut(t *testing.T) {
	start := replicas(3)
	start.handover = plan.Automatic
	cutEveryWrite(t, start, func(s *scene) { s.api.ca.due = true }, func(s *scene) {
		if s.expectMachines("m1 m2 m3"); s.api.ca.bundle() != 2 {
			s.t.Errorf("%s are trusted", s.api.ca.bundle())
		}
	})
}
