package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// leaveTail has m1, which leads, reboot with the manager's nth change in its log and in those of the holders.
func (s *scene) leaveTail(n int, holders ...string) {
	s.uncommittedIn = n
	s.fall = func(e *etcd) {
		for _, name := range holders {
			e.tail.holders = append(e.tail.holders, s.host(name).member)
		}
		s.reboot(e.leader.host, 10*time.Second)
		e.depose()
	}
}

func TestAChangeThatOnlySomeHaveLoggedIsCommittedOrTruncatedByTheNextLeader(t *testing.T) {
	for _, tt := range []struct {
		name    string
		nth     int
		holders []string
		want    string
	}{
		{"an add commits", 1, []string{"m2"}, "create, promote m4, publish, remove m3"},
		{"an add is truncated", 1, nil, "create, add m4, promote m4, publish, remove m3"},
		{"a promotion commits", 2, []string{"m2", "m3"}, "create, add m4, publish, remove m3"},
		{"a promotion is truncated", 2, nil, "create, add m4, promote m4, publish, remove m3"},
		{"a removal commits", 3, []string{"m2", "m4"}, "create, add m4, promote m4, publish"},
		{"a removal is truncated", 3, nil, "create, add m4, promote m4, publish, remove m3"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := stage(t, replicas(3))
			s.leaveTail(tt.nth, tt.holders...)
			s.deleteMachine("m3")
			s.finish()
			s.expect(tt.want)
			s.expectMachines("m1 m2 m4")
		})
	}
}

// acknowledgeAndDie has m1 acknowledge a write that m3 holds too, without knowing it to be committed.
func (s *scene) acknowledgeAndDie() uint64 {
	e := s.oracle.kept
	e.tail = &tail{index: e.committed + 1, holders: []*member{e.leader, s.host("m3").member}}
	e.leader.log, e.committed = e.tail.index, e.tail.index
	s.oracle.acknowledged(e)
	s.kill(e.leader.host)
	e.depose()
	return e.committed
}

func TestOnlyAMemberWithAnAcknowledgedWriteCanLeadNext(t *testing.T) {
	s := stage(t, replicas(3))
	s.acknowledgeAndDie()
	if s.finish(); s.oracle.kept.leader.Name != "m3" {
		t.Errorf("%s leads", s.oracle.kept.leader.Name)
	}
}

func TestASurvivorLacksAWriteThatItDidNotKnowToBeCommitted(t *testing.T) {
	s := stage(t, replicas(3))
	acknowledged := s.acknowledgeAndDie()
	s.kill(s.host("m2"))
	s.ask(plan.Source{Kind: plan.FromSurvivor}, fenceTimeout)
	s.finish()
	if outcome, _ := s.api.record.Outcome("r1"); outcome.Source.Name != "m3" || outcome.Source.Revision != int64(acknowledged)-1 {
		t.Errorf("write %d was acknowledged, and the restore went back to %+v", acknowledged, outcome.Source)
	}
}

func TestAWriteThatAMajorityHasLoggedOutlivesALeaderThatCannotCommit(t *testing.T) {
	s := stage(t, replicas(3))
	e, m1, m2, m3 := s.oracle.kept, s.host("m1"), s.host("m2"), s.host("m3")
	e.tail = &tail{index: e.leader.log + 1, holders: []*member{m1.member, m3.member}, favoured: true}
	e.leader.log, e.committed = e.tail.index, e.tail.index
	s.oracle.acknowledged(e)
	e.depose()
	s.slowFor(m2, 20*time.Second)
	s.cutOffFor(m2, 10*time.Second)
	s.cutOffFor(m1, 25*time.Second)
	s.runFor(30 * time.Second)
	s.finish()
}
