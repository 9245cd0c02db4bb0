package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func joining(foreign, own int) setup {
	start := replicas(own)
	start.fresh, start.foreign = true, foreign
	return start
}

func (s *scene) retireAll() {
	for _, m := range s.source.members {
		s.retire(m)
	}
}

func (s *scene) expectMembers(want ...string) {
	s.t.Helper()
	var got []string
	for _, m := range s.source.members {
		got = append(got, m.Name)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the members are %v, want %v", got, want)
	}
}

func TestAJoinTakesASnapshotFirstAndRetiresTheLeaderLast(t *testing.T) {
	start := joining(3, 3)
	start.backup = true
	s := stage(t, start)
	s.finish()
	s.expect("snapshot, create, create, create, add m1, promote m1, add m2, promote m2, add m3, promote m3, publish")
	s.retireAll()
	s.finish()
	s.expect("remove stray, remove stray, lead m1, remove stray")
	s.expectMembers("m1", "m2", "m3")
}

func TestAJoinEndsTheSameWhicheverWriteIsCut(t *testing.T) {
	for _, foreign := range []int{1, 3} {
		cutEveryWrite(t, joining(foreign, 1), (*scene).retireAll, func(s *scene) { s.expectMembers(s.api.machines[0].Name) })
	}
}

func TestAForeignVoterStaysWhileAClientListsIt(t *testing.T) {
	s := stage(t, joining(3, 3))
	s.handoverStalled = true
	s.retireAll()
	s.runFor(10 * time.Minute)
	s.expectStatus(plan.Wait, plan.ReasonWaitingForHandover, "a client may list it")
	s.expectMembers("source1", "source2", "source3", "m1", "m2", "m3")
}

func TestAForeignVoterThatDiesIsNotRepairedEvenWithoutJoin(t *testing.T) {
	s := stage(t, joining(3, 3))
	s.finish()
	s.toggleJoin()
	dead := s.source.members[1]
	s.kill(dead.host)
	s.runFor(10 * unhealthyTimeout)
	s.expectStatus(plan.Blocked, plan.ReasonUnhealthy, "kubectl etcd retire")
	s.retire(dead)
	s.finish()
	s.expectMembers("source1", "source3", "m1", "m2", "m3")
}

func TestAnUnsoundSourceIsRefusedBeforeAnyMachine(t *testing.T) {
	for words, spoil := range map[string]func(*scene){
		"does not serve":    func(s *scene) { s.kill(s.source.members[2].host) },
		"that has quorum":   func(s *scene) { s.powerOff(func(h *host) bool { return h.name != "source1" }) },
		"NOSPACE alarm":     func(s *scene) { s.source.raise(s.source.leader, noSpace) },
		"quota":             func(s *scene) { s.source.members[1].size = quota },
		"is newer than":     func(s *scene) { s.revise(0, "3.7.5") },
		"cannot join":       func(s *scene) { s.revise(0, "3.5.37") },
		"being downgraded":  func(s *scene) { s.source.downgrade = 5 },
		"lacks the role ro": func(s *scene) { s.denied = true },
	} {
		t.Run(words, func(t *testing.T) {
			s := stage(t, joining(3, 3))
			spoil(s)
			s.runFor(time.Minute)
			s.expectStatus(plan.Blocked, s.idle.Reason, words)
			s.expectMachines("")
		})
	}
}

func TestAForeignLeaderWithOtherDataIsNotCopied(t *testing.T) {
	s := stage(t, joining(3, 3))
	s.corrupt(s.source.leader)
	s.runFor(10 * time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonDataDiffers, "kubectl etcd retire")
	s.expectMembers("source1", "source2", "source3")
	s.retire(s.source.members[0])
	s.finish()
	s.expectMembers("source2", "source3", "m1", "m2", "m3")
}

func TestADeletionLeavesTheSourceAsItWasWhicheverWriteIsCut(t *testing.T) {
	for _, mishap := range []error{errCrash, errReplyLost, errDropped} {
		for write, reached := 1, true; reached && !t.Failed(); write++ {
			s := stage(t, joining(1, 3))
			s.finish()
			s.source.leader = s.host("m2").member
			s.allowDeletion()
			s.deleteAlone()
			s.manager.mishap, s.manager.mishapIn = mishap, write
			s.runUntil("its end", func() bool { return s.api.cluster.gone })
			reached = s.manager.mishapIn <= 0
			if s.expectMembers("source1"); !s.source.commits() {
				t.Errorf("the source takes no write after %v at write %d", mishap, write)
			}
		}
	}
}

func TestADeletionThatCannotWithdrawWaitsForAPerson(t *testing.T) {
	s := stage(t, joining(3, 3))
	s.finish()
	for _, h := range s.hosts {
		s.hideFor(h, 24*time.Hour)
	}
	s.allowDeletion()
	s.deleteAlone()
	s.runFor(10 * time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonDeletionRefused, "abandon-foreign-voters")
	s.expectMachines("m1 m2 m3")
	s.api.cluster.edit().abandon = true
	s.runUntil("its end", func() bool { return s.api.cluster.gone })
}

func TestJoinOnARunningClusterRestartsEachMemberOnce(t *testing.T) {
	s := stage(t, replicas(3))
	s.toggleJoin()
	s.finish()
	s.expect("trust m2, trust m3, lead m2, trust m1")
}

func TestAMemberAtTheAddressOfARetiredVoterStaysWhileAClientListsIt(t *testing.T) {
	s := stage(t, joining(3, 1))
	s.handoverStalled = true
	s.runThrough(plan.WriteRecord)
	gone := s.source.members[1]
	address := gone.host.address
	s.readdress(gone.host)
	s.retire(gone)
	s.nextHost(func(h *host) { h.address, h.readyAt = address, s.now })
	s.runThrough(plan.Promote)
	s.roll()
	s.runFor(10 * time.Minute)
	s.expectMembers("source1", "source3", "m1", "m2")
	s.handoverStalled = false
	s.finish()
	s.expectMembers("source1", "source3", "m2")
}

func TestADeletionWithoutTheRecordNamesTheMachineThatNamesAnotherMember(t *testing.T) {
	start := replicas(1)
	start.handover = plan.None
	s := stage(t, start)
	s.mislabel()
	s.toggleJoin()
	s.runFor(time.Second)
	s.loseRecord()
	s.deleteAlone()
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonMemberIDMismatch, "kubectl annotate machine m1")
	s.api.machine("m1").edit().MemberID = 0
	s.runUntil("its end", func() bool { return s.api.cluster.gone })
}

func TestAMemberThatDiesAtTheOnlyAddressInJoinIsRepaired(t *testing.T) {
	s := stage(t, joining(3, 3))
	gone := s.source.members[1]
	address := gone.host.address
	s.api.cluster.edit().spec.Join = []string{address.client}
	s.runThrough(plan.WriteRecord)
	s.readdress(gone.host)
	s.source.apply(entry{plan.RemoveMember, gone.Member})
	s.nextHost(func(h *host) { h.address, h.readyAt = address, s.now })
	s.runThrough(plan.LabelReady)
	s.kill(s.host("m1"))
	s.finish()
	s.expectMachines("m2 m3 m4")
}

func TestAJoinThroughTheStableEndpointsIsHandedOver(t *testing.T) {
	start := joining(3, 3)
	start.stable = true
	s := stage(t, start)
	s.runThrough(plan.WriteRecord)
	spec := &s.api.cluster.edit().spec
	spec.Join = spec.StableEndpoints
	s.retireAll()
	s.finish()
	s.expectMembers("m1", "m2", "m3")
}
