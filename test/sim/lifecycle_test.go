package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestANewClusterPublishesOnce(t *testing.T) {
	start := replicas(3)
	start.fresh = true
	s := stage(t, start)
	s.finish()
	s.expect("create, create, create, seed m1, add m2, promote m2, add m3, promote m3, publish")
}

func TestADefaultRolloutPublishesOnceAndMovesTheLeaderOnce(t *testing.T) {
	s := stage(t, replicas(3))
	s.roll()
	s.finish()
	s.expect(`create, create, create, add m4, promote m4, add m5, promote m5, add m6, promote m6,
		release m2, release m3, release m1, publish, remove m2, remove m3, lead m4, remove m1, delete m1, delete m2, delete m3`)

	for _, n := range []int{1, 5, 7} {
		s := stage(t, replicas(n))
		s.roll()
		s.finish()
		if s.steps(); s.published != 1 || s.seen[string(plan.MoveLeader)] != 1 {
			t.Errorf("%d replicas: %d publications and %d moves", n, s.published, s.seen[string(plan.MoveLeader)])
		}
	}
}

func TestTheFirstMachineVanishesBeforeEtcdEverRan(t *testing.T) {
	start := replicas(3)
	start.fresh = true
	s := stage(t, start)
	s.runThrough(plan.WriteRecord)
	s.destroy(s.host("m1"))
	s.api.dropMachine("m1")
	s.finish()
	s.expect("create, create, create, seed m2, add m3, promote m3, create, discard m1, add m4, promote m4, publish")
}

func TestTheTemplateChangesTwiceMoreInMidRolloutWhileCachesLag(t *testing.T) {
	s := stage(t, replicas(3))
	for range 3 {
		s.roll()
		s.manager.lag = lag{kinds: lagMachines | lagConfigs, at: s.api.clone()}
		s.runFor(3 * time.Second)
		s.manager.lag = lag{}
		s.runThrough(plan.Promote)
	}
	s.finish()
}

func TestTheTemplateChangesBackInMidRollout(t *testing.T) {
	s := stage(t, replicas(3))
	s.roll()
	s.runThrough(plan.Promote)
	s.expect("create, create, create, add m4, promote m4")
	s.revise(0, "3.6.18")
	s.finish()
	s.expect("release m4, remove m4, delete m4, delete m5, delete m6")
}

func TestTheAddressPoolHasRoomForOneMoreMachineOrNone(t *testing.T) {
	for surge := range 2 {
		t.Run("maxSurge "+strconv.Itoa(surge), func(t *testing.T) {
			start := replicas(3)
			start.maxSurge, start.smallPool = surge, true
			s := stage(t, start)
			s.roll()
			s.finish()
			if s.machinesMade != 6 || s.addressesUsed != 3+surge {
				t.Errorf("%d Machines were made, on %d addresses", s.machinesMade, s.addressesUsed)
			}
			if s.steps(); s.published > 3 {
				t.Errorf("%d lists were published for 3 members", s.published)
			}
		})
	}
}

func TestStatusShowsTheVersionThatRunsAndNotTheSpecs(t *testing.T) {
	s := stage(t, replicas(3))
	s.host("m2").version = "3.6.12"
	if version := s.assess().Version; version != "3.6.12" {
		t.Errorf("status shows %q", version)
	}
}

func TestTheSpecSkipsAMinorVersionOrGoesDownOrLeavesAnOldPatch(t *testing.T) {
	for running, wanted := range map[string]string{"3.5.37": "3.7.5", "3.6.18": "3.5.37", "3.5.20": "3.6.18"} {
		t.Run(running+" to "+wanted, func(t *testing.T) {
			start := replicas(3)
			start.version = running
			s := stage(t, start)
			s.revise(0, wanted)
			s.runFor(time.Minute)
			s.expect("")
			s.expectStatus(plan.Blocked, plan.ReasonUnsafeUpgrade, running)

			s.kill(s.host("m3"))
			s.runThrough(plan.Promote)
			s.expect("create, remove m3, add m4, promote m4")
			if version := s.host("m4").version; version != running {
				t.Errorf("the repair runs %s", version)
			}
		})
	}
}

func TestAPauseIsLeftOverFromAnEarlierOperation(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.cluster.paused = "The EtcdadmCluster has the paused annotation."
	s.roll()
	s.kill(s.host("m3"))
	s.runFor(2 * unhealthyTimeout)
	s.expect("")
	s.expectStatus(plan.Wait, plan.ReasonPaused, "the paused annotation")
}

func TestAMoveAdoptsTheMachinesAndMakesNoOthers(t *testing.T) {
	s := stage(t, replicas(3))
	s.disown()
	s.loseStatus()
	s.finish()
	s.expect("adopt m1, adopt m2, adopt m3")
}

func TestTheHandoverStallsWhileTheListedMembersDieOneByOne(t *testing.T) {
	s := stage(t, replicas(3))
	s.handoverStalled = true
	s.roll()
	s.runFor(time.Minute)
	s.steps()
	for _, name := range []string{"m3", "m2", "m1"} {
		s.kill(s.host(name))
		s.runFor(2 * unhealthyTimeout)
	}
	s.expect("remove m3, delete m3, remove m2, delete m2")
	s.expectStatus(plan.Blocked, plan.ReasonLastEndpoint, "Keeping m1")
	s.handoverStalled = false
	s.finish()
	s.expect("remove m1, delete m1")
}

func TestTheRecordIsLostInAHandover(t *testing.T) {
	s := stage(t, replicas(1))
	s.handoverStalled = true
	s.roll()
	s.runFor(time.Minute)
	s.steps()
	s.loseRecord()
	s.runFor(time.Minute)
	s.expect("")
	s.handoverStalled = false
	s.finish()
	s.expect("lead m2, remove m1, delete m1")
}

func TestEveryProbeFails(t *testing.T) {
	s := stage(t, replicas(3))
	for _, h := range s.hosts {
		s.hideFor(h, 2*joinTimeout)
	}
	s.runFor(joinTimeout)
	s.expectStatus(plan.Blocked, plan.ReasonUnreachable, "may or may not have quorum")
	s.finish()
	s.expect("")
}

func TestTheClusterIsDeletedInMidRollout(t *testing.T) {
	s := stage(t, replicas(1))
	s.roll()
	s.runThrough(plan.AddLearner)
	s.allowDeletion()
	s.deleteAlone()
	s.runThrough(plan.Finalize)
	s.expect("create, add m2, delete m1, delete m2")
	if len(s.hosts) > 0 {
		t.Errorf("%d hosts are left", len(s.hosts))
	}
}

func TestAnIdleLearnerIsRestartedUnlessItsDatabaseIsLarge(t *testing.T) {
	for size, want := range map[int64]string{
		usualSize: "create, create, add m2, restart m2, promote m2, add m3, restart m3, promote m3, publish",
		1 << 30:   "create, create, add m2, promote m2, add m3, promote m3, publish",
	} {
		start := replicas(1)
		start.idleJoins = true
		s := stage(t, start)
		sole := s.host("m1").member
		sole.cluster.live, sole.size, sole.inUse = size, size, size
		s.api.cluster.edit().spec.Replicas = 3
		s.finish()
		s.expect(want)
	}
}
