package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestRolloutAfterReplacesEachMachineOnceAndNotEarly(t *testing.T) {
	s := stage(t, inPlace(1))
	s.rollOutIn(time.Minute)
	s.runFor(50 * time.Second)
	s.expect("")
	s.runFor(10 * time.Minute)
	s.finish()
	s.expectMachines("m2")
}

func TestASilentAgentIsGivenHalfOfTheTimeToRenew(t *testing.T) {
	start := replicas(1)
	start.handover = plan.None
	s := stage(t, start)
	s.finish()
	s.silenceAgent()
	s.advance(validity - renewBefore*3/4)
	s.runFor(time.Minute)
	s.expect("reissue")
	s.advance(renewBefore / 2)
	s.finish()
	s.expectMachines("m2")
}

func TestSettingsChangeInPlaceUnderNOSPACEWhateverTheStrategy(t *testing.T) {
	s := stage(t, replicas(3))
	s.fill()
	s.mends = nil
	s.setArgs("+a")
	s.runThrough(plan.RecordUpdate)
	s.expectMachines("m1 m2 m3")
}

func TestAChangeThatWasRolledBackAndUndoneReplacesNoMachine(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs(fatalArgs)
	s.runThrough(plan.RevertSettings)
	s.setArgs("")
	s.api.cluster.edit().inPlace = false
	s.finish()
	s.expectMachines("m1 m2 m3")
}

func TestAFailedInstallCallsAPersonOnlyOnceItLasts(t *testing.T) {
	s := stage(t, inPlace(1))
	s.setArgs(missingArgs)
	s.runFor(5 * time.Second)
	s.expectStatus(plan.Wait, plan.ReasonInstallFailed, "404")
	s.runFor(15 * time.Second)
	s.expectStatus(plan.Blocked, plan.ReasonInstallFailed, "404")
}

func TestADeletionUnderAControlPlaneWaitsForTheAnnotation(t *testing.T) {
	s := stage(t, replicas(1))
	s.deleteAlone()
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonDeletionRefused, "allow-deletion=true")
	s.allowDeletion()
	s.runThrough(plan.Finalize)
	s.expect("delete m1")
}

func TestADeletionNeedsNoAnnotationIfNoControlPlaneCanUseEtcd(t *testing.T) {
	alone, fresh := replicas(1), replicas(1)
	alone.handover, fresh.fresh = plan.None, true
	for _, start := range []setup{alone, fresh} {
		s := stage(t, start)
		s.runFor(time.Second)
		s.deleteAlone()
		s.runThrough(plan.Finalize)
		s.expectMachines("")
	}
}

func TestEtcdOutlastsTheHooksAndTheWorkersOfItsCluster(t *testing.T) {
	for name, before := range map[string]func(*scene){
		"with its Machine": func(*scene) {},
		"without":          func(s *scene) { s.api.dropMachine("m1") },
	} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, replicas(1))
			before(s)
			s.deleteOwner()
			s.api.cluster.owner.workersRemain = false
			s.runFor(time.Minute)
			s.api.cluster.owner.workersRemain = true
			s.passHooks()
			s.runFor(time.Minute)
			s.expectStatus(plan.Wait, plan.ReasonWaitingForWorkers, "until its workers are gone")
			s.deleteWorkers()
			s.runUntil("the end of the hosts", func() bool { return len(s.hosts) == 0 })
		})
	}
}

func TestAClusterThatIsDeletedWithoutItsDependentsLeavesEtcdRunning(t *testing.T) {
	for _, progress := range []orphaning{orphanPending, orphanDone} {
		s := stage(t, replicas(1))
		s.deleteOwnerOrphaning(progress)
		s.runFor(time.Minute)
		s.expectStatus(plan.Blocked, plan.ReasonDeletionRefused, "without its dependents")
		s.deleteAlone()
		s.runThrough(plan.Finalize)
		s.expect("delete m1")
	}
}

func TestALostCAIsNotMadeAnew(t *testing.T) {
	for name, lose := range map[string]func(*scene) *bool{
		"etcd's":      func(s *scene) *bool { return &s.api.ca.missing },
		"the agents'": func(s *scene) *bool { return &s.api.ca.agents.missing },
		"etcd's, with the record and the Machines": func(s *scene) *bool {
			s.loseRecord()
			s.api.machines = nil
			s.ask(plan.Source{}, time.Minute)
			return &s.api.ca.missing
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, replicas(1))
			missing := lose(s)
			*missing = true
			s.runFor(time.Minute)
			s.expectStatus(plan.Blocked, missingCA.Reason, "missing")
			*missing = false
			s.finish()
		})
	}
}

func TestNoCAIsMadeBesideTheClientSecretOfAnotherEtcd(t *testing.T) {
	start := replicas(1)
	start.fresh = true
	s := stage(t, start)
	s.api.secret = true
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonAlreadyInitialized, "apiserver-etcd-client exists")
}

func TestABadNextCACallsAPerson(t *testing.T) {
	s := stage(t, replicas(1))
	s.api.ca.badNext = true
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonNextCANeeded, "another certificate")
}

func TestAPersonMayLeaveTheNextCAToTheManager(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.ca.own = true
	s.rotateCAIn(0)
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonNextCANeeded, "generate-ca=true")
	s.api.cluster.edit().generateCA = true
	s.finish()
}

func TestAClientCertificateThatIsDueInMidRotationComesFromTheCAThatAllTrust(t *testing.T) {
	start := replicas(3)
	start.handover = plan.None
	s := stage(t, start)
	s.rotateCAIn(0)
	s.runThrough(plan.AdvanceRotation)
	s.api.machine("m3").edit().Suspended = true
	s.api.client.expiry = s.now + day
	s.runThrough(plan.RenewClientSecret)
	s.api.machine("m3").edit().Suspended = false
	s.finish()
}

func TestWhatIsBegunInPlaceUnderNOSPACEEndsInPlace(t *testing.T) {
	s := stage(t, replicas(3))
	s.fill()
	s.setArgs("+a")
	s.mends = nil
	s.runThrough(plan.RecordUpdate)
	s.oracle.kept.alarms, s.oracle.kept.live = nil, usualSize
	s.finish()
	s.expectMachines("m1 m2 m3")

	s.setArgs("")
	s.finish()
	s.setArgs("+a")
	s.finish()
	s.expectMachines("m7 m8 m9")
}
