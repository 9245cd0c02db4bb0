package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// The restore then fails, and a person follows what status says. Each must end with one cluster, and with
// nothing lost that a client wrote to the restored one.
func TestTheRecordIsLostAfterEachStepOfARestore(t *testing.T) {
	for name, begin := range map[string]func(*scene){
		"a snapshot": func(s *scene) { s.ask(plan.Source{}, fenceTimeout) },
		"a survivor": func(s *scene) {
			s.powerOff(func(h *host) bool { return h.name != "m3" })
			s.ask(plan.Source{Kind: plan.FromSurvivor}, fenceTimeout)
		},
		"no host": func(s *scene) {
			s.powerOff(func(*host) bool { return true })
			s.ask(plan.Source{}, fenceTimeout)
		},
	} {
		for _, seedDies := range []bool{false, true} {
			phases := map[plan.Phase]bool{}
			for steps := 1; !phases[""] && !t.Failed(); steps++ {
				t.Run(name+", the seed dies: "+strconv.FormatBool(seedDies)+", after "+strconv.Itoa(steps), func(t *testing.T) {
					s := stage(t, replicas(3))
					begin(s)
					s.runUntil("that step", func() bool { return len(s.manager.done) >= steps })
					restore := s.api.record.Restore
					phases[restore.Phase] = true
					s.loseRecord()
					s.powerOff(func(h *host) bool { return seedDies && h.name == restore.Seed })
					if end := s.settle(); end.Action != plan.Done {
						t.Errorf("it ends %s: %s", end.Action, end.Message)
					}
				})
			}
			if len(phases) != 5 && !t.Failed() {
				t.Errorf("%s: the record was lost only in the phases %v", name, phases)
			}
		}
	}
}

func TestOldHostsAreStillKnownIfTheRecordIsLostBeforeTheSeedServes(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, fenceTimeout)
	s.runUntil("the start", func() bool { return s.api.record.Restore.Phase == plan.Starting })
	s.powerOff(func(*host) bool { return true })
	s.runFor(2 * joinTimeout)
	s.loseRecord()
	if end := s.settle(); end.Action != plan.Done {
		t.Errorf("it ends %s: %s", end.Action, end.Message)
	}
}

func TestASeedThatIsDeletedBeforeItServesIsLetGo(t *testing.T) {
	s := stage(t, replicas(1))
	s.kill(s.host("m1"))
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.LabelReady)
	s.deleteMachine("m2")
	s.finish()
	s.expectMachines("m3")
}

// declareOffForAMinute also has the Machine hang in deletion, so that its host is there to come back.
func (s *scene) declareOffForAMinute(name string) {
	s.declareOff(name)
	s.api.machine(name).stuck, s.host(name).declaredOff = true, true
	s.reboot(s.host(name), time.Minute)
}

func TestAHostThatWasLetGoHasNoSayInALostRecord(t *testing.T) {
	for name, hidden := range map[string]time.Duration{"the restored cluster answers": 0, "only the old one does": time.Minute} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, replicas(1))
			old := s.host("m1")
			old.blocked = agentPort
			s.ask(plan.Source{}, 0)
			s.runThrough(plan.FenceHosts)
			s.declareOffForAMinute("m1")
			s.runUntil("the old host's return", old.up)
			s.runFor(5 * time.Second)
			restored := s.api.record.ClusterID

			s.loseRecord()
			s.hideFor(s.host("m2"), hidden)
			s.runUntil("a record", func() bool { return s.api.record.ClusterID != 0 })
			if got := s.api.record.ClusterID; got != restored {
				t.Errorf("cluster %s is recorded, want %s", got, restored)
			}
		})
	}
}

func TestTheSeedOfAnEarlierTryShowsThatItVotedUntilAnotherServes(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.ForgetMember)
	first := s.api.machine(s.api.record.Restore.Seed)
	first.edit().MemberID = 0
	s.deleteMachine(first.Name)
	s.runUntil("the loss of its label", func() bool { return !first.Ready })
	if seed := s.host(s.api.record.Restore.Seed); !seed.up() {
		t.Errorf("%s looks like a newcomer, and %s does not serve yet", first.Name, seed.name)
	}
	s.finish()
}

func TestAHostThatARestoreLetGoIsNamedIfOnlyItServes(t *testing.T) {
	for name, hideSeed := range map[string]func(*scene){
		"the seed has not started": func(s *scene) { s.runThrough(plan.LabelReady) },
		"the seed is forced away": func(s *scene) {
			s.runUntil("the restored cluster", func() bool { return s.api.record.Restore.Phase == plan.Growing })
			s.api.dropMachine("m2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, replicas(1))
			old := s.host("m1")
			old.blocked = agentPort
			s.ask(plan.Source{}, 0)
			s.runThrough(plan.FenceHosts)
			s.declareOffForAMinute("m1")
			old.blocked = 0
			hideSeed(s)
			s.loseRecord()
			s.runFor(5 * time.Minute)
			s.expectStatus(plan.Blocked, plan.ReasonAlreadyInitialized, "m1 serves, but was let go")
			s.settle()
		})
	}
}

func TestHostsThatWereDeclaredOffDoNotOutvoteASeedThatStillNamesItsOldMember(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, 0)
	s.runThrough(plan.SendSnapshot)
	s.declareOffForAMinute("m2")
	s.declareOffForAMinute("m3")
	s.runThrough(plan.StartRestored)
	s.loseRecord()
	s.runFor(5 * time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonMemberIDMismatch, "m1")
	s.settle()
}

func TestAHostThatWasLetGoNamesTheClusterIfThereIsNoOther(t *testing.T) {
	s := stage(t, replicas(1))
	s.ask(plan.Source{Kind: plan.FromSurvivor}, 0)
	s.api.editRequest("r1").PoweredOff = []string{"m1"}
	s.runFor(time.Second)
	m := s.api.machine("m1").edit()
	m.Deleting, m.Hooked, m.stuck, m.exposed = true, false, true, true
	s.loseRecord()
	s.finish()
}

func TestARollbackThatComesAfterTheRecordIsRebuiltStopsTheRollout(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs(deafArgs)
	s.runThrough(plan.SwitchSettings)
	s.runUntilLate(toAgent, 1, time.Second)
	s.loseRecord()
	s.awaitArrival()
	s.runFor(5 * time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonRolledBack, "m2 did not come back")
}

func TestClientsKeepAnEndpointIfNothingTellsWhichTheyHadBeforeARestore(t *testing.T) {
	start := replicas(3)
	start.maxSurge = 0
	s := stage(t, start)
	s.handoverStalled = true
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.ResetHost)
	s.api.dropMachine("m1")
	s.loseRecord()
	s.loseStatus()
	s.roll()
	s.ask(plan.Source{}, fenceTimeout)
	s.runFor(10 * time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonLastEndpoint, "Keeping m2")
}

func TestANewHostWithAnAddressFromALostListStaysUntilTheHandoverEnds(t *testing.T) {
	for name, count := range map[string]int{"three voters are left": 3, "one is left": 1} {
		t.Run(name, func(t *testing.T) {
			start := replicas(3)
			start.smallPool = true
			s := stage(t, start)
			s.handoverStalled = true
			s.api.cluster.edit().spec.Replicas = count
			s.deleteMachine("m2")
			if count == 1 {
				s.deleteMachine("m3")
			}
			s.runFor(time.Minute)
			s.loseRecord()
			s.runThrough(plan.WriteRecord)

			s.roll()
			s.runThrough(plan.LabelReady)
			s.revise(0, s.api.cluster.spec.Version)
			s.runFor(time.Minute)
			s.expectStatus(plan.Wait, plan.ReasonWaitingForHandover, "upgrade-complete")
			s.handoverStalled = false
			s.finish()
		})
	}
}
