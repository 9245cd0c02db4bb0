package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestAStartOfTheSeedThatComesAfterWritesLeavesClientsTheirCluster(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(*scene)
		clusters  int
	}{
		"the seed has started": {func(*scene) {}, 1},
		"the seed was replaced, and its host lingers": {func(s *scene) {
			s.api.machine("m1").stuck = true
			s.deleteMachine("m1")
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			start := replicas(1)
			start.fresh, start.handover = true, plan.None
			s := stage(t, start)
			s.runThrough(plan.WriteRecord)
			var used *etcd
			s.manager.ambushAt, s.manager.ambush = beforeAction, func() {
				s.manager.stall(func() {
					test.meanwhile(s)
					s.runUntil("a client's write", func() bool { return s.oracle.acked > 0 })
					used, s.manager.done = s.oracle.ackedBy, nil
				})
			}
			s.runUntil("the end of the stalled pass", func() bool { return used != nil })
			s.expect("seed m1")
			s.finish()
			if len(s.clusters) != test.clusters || s.api.record.ClusterID != used.id {
				t.Errorf("there are %d clusters and %s is recorded, want %d and %s", len(s.clusters), s.api.record.ClusterID, test.clusters, used.id)
			}
		})
	}
}

func TestARestoreKeepsAHostThatAnswersTheManagerAsAMemberThatItsMachineDoesNotName(t *testing.T) {
	for name, memberID := range map[string]plan.ID{"it names none": 0, "it names another": 999} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, takenOver(3))
			s.ask(plan.Source{}, fenceTimeout)
			s.runThrough(plan.FenceHosts)
			s.api.machine("m2").edit().MemberID = memberID
			s.kill(s.host("m1"))
			s.kill(s.host("m3"))
			s.host("m2").cutOff = true
			s.runFor(10 * time.Minute)
			s.expectMachines("m2 m4")
			s.expectStatus(plan.Blocked, plan.ReasonFencing, "the manager can still connect to its etcd")
		})
	}
}

func TestATakeoverNamesTheMachineThatAStrayVoterMayRunOn(t *testing.T) {
	for name, meanwhile := range map[string]func(*scene){
		"at rest":                      func(*scene) {},
		"in a rollout":                 (*scene).roll,
		"while the Machine is deleted": func(s *scene) { s.deleteMachine("m3") },
	} {
		t.Run(name, func(t *testing.T) {
			start := takenOver(3)
			start.handover = plan.None
			s := stage(t, start)
			e := s.oracle.kept
			if err := e.remove(e.leader, s.host("m3").member.ID); err != nil {
				t.Fatal(err)
			}
			s.advance(time.Minute)
			s.addRunningVoter()
			s.runThrough(plan.RecordMember)
			meanwhile(s)
			s.runFor(10 * time.Minute)
			s.expectStatus(plan.Blocked, plan.ReasonStrayMember, "kubectl label machine m3 cluster.x-k8s.io/etcd-ready-")
			if step := s.settle(); step.Action != plan.Done || s.api.machine("m3") != nil {
				t.Errorf("the remedy does not replace m3: %s", step.Message)
			}
		})
	}
}

// addRunningVoter is a person who joins a host that has no Machine.
func (s *scene) addRunningVoter() {
	s.t.Helper()
	e, h := s.oracle.kept, s.addHost("foreign", s.api.cluster.spec.Settings)
	if err := e.add(e.leader, plan.Member{PeerURL: h.address.peer}); err != nil {
		s.t.Fatal(err)
	}
	h.power = on
	s.start(h, e.list())
}

func (s *scene) loseGeneratedObjects() {
	s.loseRecord()
	s.api.ca.agents.missing = true
}

func TestAnOrphaningDeletionDestroysNothingAlthoughTheGeneratedObjectsAreLost(t *testing.T) {
	for name, before := range map[string]func(*scene){
		"the Machine was forced away":  func(s *scene) { s.api.dropMachine("m1") },
		"the Machine is being deleted": func(s *scene) { s.deleteMachine("m1") },
	} {
		for handover, clients := range map[plan.Handover]string{plan.Manual: "a control plane", plan.None: "no control plane"} {
			t.Run(name+", with "+clients, func(t *testing.T) {
				start := replicas(1)
				start.handover = handover
				s := stage(t, start)
				s.finish()
				before(s)
				s.loseGeneratedObjects()
				s.deleteOrphaning(orphanDone)
				s.runThrough(plan.Finalize)
				if len(s.hosts) == 0 {
					t.Error("the only voter's host is destroyed")
				}
			})
		}
	}
}

func TestADeletionKeepsAnOwnedMachineUntilTheReleasedOnesAreLetGo(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.machine("m3").edit().Ownership = plan.Released
	s.loseGeneratedObjects()
	s.allowDeletion()
	s.deleteAlone()
	s.runThrough(plan.Finalize)
	s.expectMachines("")
}

func TestNoMemberJoinsASeedWhoseMachineDoesNotShowThatItVotes(t *testing.T) {
	start := replicas(3)
	start.fresh = true
	s := stage(t, start)
	s.runUntil("a recorded cluster", func() bool { return s.api.record.ClusterID != 0 })
	s.manager.mishap, s.manager.mishapIn = errDropped, 1
	s.runThrough(plan.AddLearner)
	if s.api.machine("m1").MemberID == 0 {
		t.Error("m2 joins while only the record tells m1 from a newcomer")
	}
	s.finish()
}

func TestAMemberOfAForcedAwayMachineIsNotTakenForThatOfTheAddressesLastHolder(t *testing.T) {
	s := stage(t, takenOver(3))
	s.finish()
	old := s.host("m2")
	s.kill(old)
	s.nextHost(func(h *host) { h.address = old.address })
	s.runThrough(plan.StartLearner)
	s.api.dropMachine("m4")
	s.runFor(time.Minute)
	if s.api.machine("m2") != nil {
		t.Errorf("m2 is kept: %s", s.idle.Message)
	}
}
