package doctor

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	day       = 24 * time.Hour
	leaseName = "etcd-system/cluster-api-provider-etcd"
	yes, no   = metav1.ConditionTrue, metav1.ConditionFalse
	unknown   = metav1.ConditionUnknown
)

var forbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "things"}, "", errors.New("no right"))

// scene is an installation with one cluster.
type scene struct {
	*Facts
	*Cluster
	spec   *etcdv1.EtcdadmClusterSpec
	status *etcdv1.EtcdadmClusterStatus
}

func (s scene) in(d time.Duration) *metav1.Time { return &metav1.Time{Time: s.Now.Add(d)} }

func (s scene) set(kind string, status metav1.ConditionStatus, reason plan.Reason, message string) {
	meta.SetStatusCondition(&s.status.Conditions, metav1.Condition{Type: kind, Status: status, Reason: string(reason), Message: message, ObservedGeneration: s.Etcd.Generation})
}

func (s scene) setMember(kind string, status metav1.ConditionStatus, reason plan.Reason, message string) {
	meta.SetStatusCondition(&s.Members[0].Status.Conditions, metav1.Condition{Type: kind, Status: status, Reason: string(reason), Message: message})
}

func (s scene) block(reason plan.Reason, message string) {
	s.set(etcdv1.BlockedCondition, yes, reason, message)
}

func (s scene) place(domains ...string) {
	s.Machines, s.spec.Replicas = nil, new(int32(len(domains)))
	for i, domain := range domains {
		s.Machines = append(s.Machines, &clusterv1.Machine{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i), Labels: map[string]string{etcdv1.EtcdReadyLabel: "true"}},
			Spec:       clusterv1.MachineSpec{FailureDomain: domain},
		})
	}
}

func (s scene) failToJoin(hosts int) {
	s.Failure = plan.Failure{Count: hosts, Machine: "m9", At: s.Now.Add(-time.Minute), Cause: "Nothing listens."}
}

func soundScene() scene {
	etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "prod-etcd", Generation: 2}}
	c := &Cluster{Etcd: etcd, Owner: &clusterv1.Cluster{}}
	s := scene{Cluster: c, spec: &etcd.Spec, status: &etcd.Status, Facts: &Facts{
		Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), ClusterAPIVersions: []string{"v1beta2", "v1beta1"}, CRDs: []CRD{{Kind: "EtcdadmCluster", Served: true}},
		Deployments: []Deployment{{Namespace: "etcd-system", Name: "manager", Wanted: 2, Available: 2, Lease: leaseName}},
		Leases:      map[string]Lease{leaseName: {Holder: "pod", Duration: 15 * time.Second, Idle: 16 * time.Second}},
		Clusters:    []*Cluster{c}, Unread: map[Source]error{},
	}}
	s.spec.EtcdadmConfigSpec.CloudInitConfig.Version = "v3.6.5"
	s.spec.Backup = &etcdv1.Backup{Schedule: "@hourly", Drill: &etcdv1.Drill{Schedule: "@daily"}}
	*s.status = etcdv1.EtcdadmClusterStatus{
		Manager: leaseName, Version: "3.6.5", Endpoints: "https://a:2379", CertificateExpiry: s.in(300 * day), CAExpiry: s.in(3000 * day),
		LastDrill: &etcdv1.DrillResult{Passed: true, StartedAt: *s.in(-day)},
	}
	for _, kind := range []string{clusterv1.AvailableCondition, etcdv1.SpecValidCondition, etcdv1.BackupHealthyCondition, etcdv1.DrillPassedCondition, etcdv1.CertificatesCurrentCondition} {
		s.set(kind, yes, "Fine", "")
	}
	s.set(etcdv1.ProgressingCondition, no, plan.ReasonReady, "All is well.")
	s.place("a", "b", "c")
	for _, m := range s.Machines {
		member := &etcdv1.EtcdMember{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: m.Name, CreationTimestamp: *s.in(-day)}}
		member.Status.Role, member.Status.Host.FsyncLatency = etcdv1.VoterRole, &metav1.Duration{Duration: 10 * time.Millisecond}
		s.Members = append(s.Members, member)
	}
	s.Handover = &Handover{Field: Field{Kind: schema.GroupKind{Kind: "KubeadmControlPlane"}, Name: "prod", Path: "spec.endpoints"}}
	return s
}

// A case changes the sound scene. It wants, in order, a pattern for each "severity check: message remedy".
type ruleCase struct {
	change func(scene)
	want   []string
}

func finds(change func(scene), want ...string) ruleCase { return ruleCase{change, want} }

var installationCases = map[string]ruleCase{
	"sound":                finds(func(scene) {}),
	"no Cluster API":       finds(func(s scene) { s.ClusterAPIVersions = nil }, "Problem ClusterAPIUnsupported: .*clusterctl init"),
	"an old Cluster API":   finds(func(s scene) { s.ClusterAPIVersions = []string{"v1beta1"} }, "Problem ClusterAPIUnsupported: .*clusterctl upgrade"),
	"a missing CRD":        finds(func(s scene) { s.CRDs = append(s.CRDs, CRD{Kind: "EtcdRestore"}) }, "Problem CRDMissing: .* serve EtcdRestore\\."),
	"an old CRD":           finds(func(s scene) { s.CRDs[0].MissingFields = []string{"a", "b", "c", "d", "e", "f", "g"} }, "Warning CRDOutdated: .*a, b, c, d, e and 2 more"),
	"no manager":           finds(func(s scene) { s.Deployments, s.Leases, s.Clusters = nil, nil, nil }, "Problem ManagerMissing"),
	"an elected process":   finds(func(s scene) { s.Deployments = nil }),
	"a plain process":      finds(func(s scene) { s.Deployments, s.Leases, s.status.Manager = nil, nil, "" }, "Unchecked Unmanaged: .*--leader-elect"),
	"a plain Deployment":   finds(func(s scene) { s.Deployments[0].Lease, s.Leases, s.status.Manager = "", nil, "" }),
	"flags with variables": finds(func(s scene) { s.Deployments[0].Lease, s.Deployments[0].Variables = "", true }),
	"flags with variables, and a lapsed claim": finds(func(s scene) {
		s.Deployments[0].Lease, s.Deployments[0].Variables, s.Leases[leaseName] = "", true, Lease{}
	}, "Problem LeaseNotHeld", "Problem Unmanaged"),
	"flags with variables, and no claim": finds(func(s scene) {
		s.Deployments[0].Lease, s.Deployments[0].Variables, s.status.Manager = "", true, ""
	}, "Unchecked Unmanaged: No Lease or Deployment shows"),
	"no claim, and no right to Deployments": finds(func(s scene) { s.Deployments, s.Unread[Deployments], s.status.Manager = nil, forbidden, "" },
		"Unchecked ManagerMissing", "Unchecked ManagerNotRunning", "Unchecked Unmanaged: .*lists the rights"),
	"one replica is down": finds(func(s scene) { s.Deployments[0].Available = 1 }, "Warning ManagerNotRunning: .*1 of 2"),
	"scaled to 0": finds(func(s scene) {
		s.Deployments[0].Wanted, s.Deployments[0].Available, s.Leases[leaseName] = 0, 0, Lease{}
	},
		"Problem ManagerNotRunning: .*scale deployment manager", "Problem LeaseNotHeld: No manager holds", "Problem Unmanaged"),
	"an expired Lease": finds(func(s scene) {
		s.Leases[leaseName] = Lease{Holder: "pod", Duration: 15 * time.Second, Idle: 17 * time.Second}
	},
		"Problem LeaseNotHeld: .*pod last renewed it 17s ago.*logs deployment/manager", "Problem Unmanaged"),
	"another namespace's manager": finds(func(s scene) { s.Deployments[0].Selection.Namespace, s.status.Manager = "other", "" }, "Problem Unmanaged: No manager's flags"),
	"a spec that is not seen yet": finds(func(s scene) { s.block("Old", "Of the earlier spec."); s.Etcd.Generation++ }, "Unchecked Unmanaged: .*current spec"),
	"no right to Deployments": finds(func(s scene) { s.Deployments, s.Unread[Deployments] = nil, forbidden },
		"Unchecked ManagerMissing: .*lists the rights", "Unchecked ManagerNotRunning"),
	"Machines time out": finds(func(s scene) { s.place("a", "a", "a"); s.Unread[Machines] = errors.New("timed out") }, "Unchecked JoinFailing", "Unchecked OneFailureDomain: .*timed out.*run doctor again"),
}

var stateCases = map[string]ruleCase{
	"a paused Cluster": finds(func(s scene) { s.Owner.Spec.Paused = new(true) }, "Problem Paused: .*spec.paused"),
	"unreadable":       finds(func(s scene) { s.block(inventory.ReasonUnreadable, "In the Machine m0, a field.") }, "Problem Unreadable: .*kubectl edit"),
	"no quorum": finds(func(s scene) {
		s.set(clusterv1.AvailableCondition, no, plan.ReasonNoQuorum, "No quorum.")
		s.setMember(etcdv1.HealthyCondition, no, plan.ReasonNoQuorum, "It answers.")
		s.block(plan.ReasonNoQuorum, "No quorum.")
	}, "Problem Unavailable: No quorum"),
	"an invalid spec": finds(func(s scene) {
		s.set(etcdv1.SpecValidCondition, no, "InvalidSpec", "spec.x is wrong.")
		s.set(clusterv1.AvailableCondition, unknown, "InvalidSpec", "spec.x is wrong.")
		s.block("InvalidSpec", "spec.x is wrong.")
	}, "Problem SpecInvalid: spec.x"),
	"blocked":  finds(func(s scene) { s.block("StrayMember", "A member has no Machine.") }, "Problem Blocked: A member has no Machine.*StrayMember"),
	"deleting": finds(func(s scene) { s.Etcd.DeletionTimestamp, s.spec.Backup = s.in(0), nil }),
	"a refused deletion": finds(func(s scene) { s.Etcd.DeletionTimestamp = s.in(0); s.block("DeletionRefused", "It is in use.") },
		"Problem Blocked: It is in use"),
}

var memberCases = map[string]ruleCase{
	"an unreachable host is told once": finds(func(s scene) {
		s.setMember(etcdv1.HealthyCondition, unknown, plan.ReasonUnreachable, "Its probe failed.")
		s.block(plan.ReasonUnreachable, "m0 cannot be reached.")
	}, "Problem HostUnreachable: .*m0.*Its probe failed"),
	"a host that boots": finds(func(s scene) {
		s.Members[0].CreationTimestamp = *s.in(time.Second - bootTime)
		s.setMember(etcdv1.ProvisionedCondition, no, plan.ReasonWaitingForHost, "Nothing listens")
	}, "Warning HostUnreachable"),
	"a host that never answered": finds(func(s scene) {
		s.setMember(etcdv1.ProvisionedCondition, no, plan.ReasonWaitingForHost, "Nothing listens")
	}, "Problem HostUnreachable: .*Nothing listens\\. "),
	"an unhealthy member": finds(func(s scene) { s.setMember(etcdv1.HealthyCondition, no, plan.ReasonUnhealthy, "Down.") }, "Problem MemberUnhealthy: .*replace m0 -n team"),
	"an unhealthy member that is suspended": finds(func(s scene) {
		s.setMember(etcdv1.HealthyCondition, no, plan.ReasonUnhealthy, "Down.")
		s.Members[0].Spec.Suspend = true
	}, "Problem MemberUnhealthy: .*unset spec.suspend"),
	"an unhealthy member without quorum": finds(func(s scene) {
		s.setMember(etcdv1.HealthyCondition, no, plan.ReasonUnhealthy, "Down.")
		s.set(clusterv1.AvailableCondition, no, plan.ReasonNoQuorum, "No quorum.")
	}, "Problem Unavailable", "Problem MemberUnhealthy: .*No member can be replaced"),
	"one host did not join": finds(func(s scene) { s.failToJoin(1) }, "Warning JoinFailing: .*m9.*Nothing listens"),
	"two did not":           finds(func(s scene) { s.failToJoin(2) }, "Problem JoinFailing: 2 new hosts.*m9.*Nothing listens.*port 2382"),
	"a later one did":       finds(func(s scene) { s.failToJoin(2); s.Machines[0].CreationTimestamp = *s.in(0) }),
	"a failed install is told once": finds(func(s scene) {
		s.failToJoin(1)
		s.Failure.NeedsPerson = true
		s.block(plan.ReasonBackingOff, "Pausing.")
	}, "Problem JoinFailing"),
	"a disk that was never measured":      finds(func(s scene) { s.Members[1].Status.Host.FsyncLatency = nil }, "Unchecked SlowDisk: .*disk of m1 is"),
	"that of a host that is no voter yet": finds(func(s scene) { s.Members[1].Status = etcdv1.EtcdMemberStatus{} }),
	"a member that is leaving": finds(func(s scene) {
		s.setMember(etcdv1.HealthyCondition, no, plan.ReasonNotAMember, "Gone.")
		s.Members[0].Status.Released = true
	}),
	"one member":              finds(func(s scene) { s.place("a") }, "Warning SingleMember"),
	"two of three together":   finds(func(s scene) { s.place("a", "b", "b") }, "Problem OneFailureDomain: 2 of 3 .*domain b.*m1, m2"),
	"two of five together":    finds(func(s scene) { s.place("a", "a", "b", "b", "c") }),
	"three of five together":  finds(func(s scene) { s.place("a", "a", "a", "b", "c") }, "Problem OneFailureDomain: 3 of 5"),
	"no failure domains":      finds(func(s scene) { s.place("", "", "") }, "Warning OneFailureDomain"),
	"a rollout's extra voter": finds(func(s scene) { s.place("a", "a", "b", "c"); s.spec.Replicas = new(int32(3)) }),
	"a slow disk": finds(func(s scene) {
		s.Members[0].Status.Host.FsyncLatency = &metav1.Duration{Duration: 20 * time.Millisecond}
		s.setMember(etcdv1.HostSuitableCondition, no, "HostWarning", "A flush is slow.")
	}, "Problem SlowDisk: m0"),
	"a fast disk and a wrong clock": finds(func(s scene) {
		s.Members[0].Status.Host.FsyncLatency = &metav1.Duration{Duration: 10 * time.Millisecond}
		s.setMember(etcdv1.HostSuitableCondition, no, "HostWarning", "Its clock is off.")
	}, "Warning HostUnsuitable: m0: Its clock"),
	"one member on a bad release": finds(func(s scene) {
		s.Members[1].Status.Version, s.spec.EtcdadmConfigSpec.CloudInitConfig.Version = "3.5.2", "3.5.2"
	},
		"Problem ReleaseLosesData: A member runs etcd 3.5.2.*committed writes.*cloudInitConfig.version .*at least 3.5.23"),
	"an upgrade from a bad release": finds(func(s scene) { s.Members[1].Status.Version = "3.5.2" },
		"Problem ReleaseLosesData: A member runs etcd 3.5.2.*already asks for 3.6.5.*rollout status"),
	"a bad release in an image": finds(func(s scene) {
		s.spec.EtcdadmConfigSpec = bootstrapv1.EtcdadmConfigSpec{
			Format: bootstrapv1.Bottlerocket, BottlerocketConfig: &runtime.RawExtension{Raw: []byte(`{"etcdImage": "registry.example/etcd:v3.6.4"}`)},
		}
	}, "Problem ReleaseLosesData: The spec asks for etcd 3.6.4.*bottlerocketConfig.etcdImage .*at least 3.6.5"),
	"the last bad release":      finds(func(s scene) { s.status.Version = "3.5.22" }, "Problem ReleaseLosesData: .*defragmentation"),
	"the first good releases":   finds(func(s scene) { s.status.Version, s.Members[0].Status.Version = "3.5.23", "3.7.0" }),
	"a bad release in the spec": finds(func(s scene) { s.spec.EtcdadmConfigSpec.CloudInitConfig.Version = "v3.6.4" }, "Problem ReleaseLosesData: The spec asks for etcd 3.6.4"),
}

var backupCases = map[string]ruleCase{
	"no backup": finds(func(s scene) {
		s.spec.Backup = nil
		s.set(etcdv1.BackupHealthyCondition, no, etcdv1.BackupNotConfiguredReason, "None.")
	}, "Problem NoBackup"),
	"no backup of Events": finds(func(s scene) { s.spec.Backup, s.spec.Role = nil, etcdv1.EventsRole }),
	"no schedule":         finds(func(s scene) { s.spec.Backup.Schedule = "" }, "Problem NoBackup: .*on demand"),
	"only continuous":     finds(func(s scene) { s.spec.Backup.Schedule, s.spec.Backup.Continuous = "", &etcdv1.Continuous{} }),
	"no snapshot yet":     finds(func(s scene) { s.set(etcdv1.BackupHealthyCondition, unknown, etcdv1.NoSnapshotYetReason, "") }, "Problem NoBackup: .*snapshot save prod-etcd -n team"),
	"a failed snapshot is told once": finds(func(s scene) {
		s.set(etcdv1.BackupHealthyCondition, no, "SnapshotFailed", "It failed.")
		s.block("SnapshotFailed", "It failed.")
	}, "Problem BackupFailing: It failed"),
	"a stream that is behind": finds(func(s scene) { s.set(etcdv1.ContinuousBackupHealthyCondition, no, "ChangesNotStored", "Behind.") }, "Problem BackupFailing: Behind"),
	"a time zone is told once": finds(func(s scene) {
		s.set(etcdv1.BackupHealthyCondition, no, etcdv1.ScheduleInvalidReason, "spec.backup.timeZone: wrong.")
		s.set(etcdv1.DrillPassedCondition, no, etcdv1.ScheduleInvalidReason, "spec.backup.timeZone: wrong.")
	}, "Problem ScheduleInvalid: spec.backup.timeZone"),
	"no drill":            finds(func(s scene) { s.spec.Backup.Drill, s.status.LastDrill = nil, nil }, "Problem NoDrill"),
	"no drill yet":        finds(func(s scene) { s.status.LastDrill = nil }, "Warning NoDrill: Drills are scheduled"),
	"only drills by hand": finds(func(s scene) { s.spec.Backup.Drill = nil }, "Warning NoDrill: .*2029-12-31"),
	"a failed drill":      finds(func(s scene) { s.set(etcdv1.DrillPassedCondition, no, "DrillFailed", "Damaged.") }, "Problem DrillFailing: Damaged"),
}

func renewing(s scene, left time.Duration) {
	s.status.CertificateExpiry = s.in(left)
	s.set(etcdv1.CertificatesCurrentCondition, no, plan.ReasonRenewingCertificates, "Renewing.")
}

var certificateCases = map[string]ruleCase{
	"a renewal that has just begun": finds(func(s scene) { s.spec.Certificates.RenewBeforeDays = 30; renewing(s, 16*day) }),
	"an overdue renewal":            finds(func(s scene) { s.spec.Certificates.RenewBeforeDays = 30; renewing(s, 14*day) }, "Problem CertificateExpiring: .*2030-01-15"),
	"a renewal under a limit":       finds(func(s scene) { s.Deployments[0].MaxValidity = day; renewing(s, 6*time.Hour) }),
	"a limit that is not seen":      finds(func(s scene) { s.Deployments, s.status.CertificateExpiry = nil, s.in(day) }),
	"a pause hides no expiry": finds(func(s scene) { s.Owner.Spec.Paused, s.status.CertificateExpiry = new(true), s.in(day) },
		"Problem Paused", "Problem CertificateExpiring"),
	"an expired certificate": finds(func(s scene) { s.status.CertificateExpiry = s.in(0) }, "Problem CertificateExpiring: A certificate expired"),
	"a CA with time left":    finds(func(s scene) { s.status.CAExpiry, s.status.CertificateExpiry = s.in(91*day), s.in(91*day) }),
	"an expiring CA is told once": finds(func(s scene) {
		s.status.CAExpiry, s.status.CertificateExpiry = s.in(day), s.in(day)
		s.block(plan.ReasonCAExpiring, "The CA expires soon.")
	}, "Problem CAExpiring: .*rotateCAAfter"),
	"a CA in its last year": finds(func(s scene) {
		s.status.CAExpiry, s.status.CertificateExpiry = s.in(91*day), s.in(91*day)
		s.set(etcdv1.CertificatesCurrentCondition, no, plan.ReasonCAExpiring, "The CA expires.")
	}, "Warning CAExpiring: .*rotateCAAfter"),
	"the CA of an etcd for Events": finds(func(s scene) {
		s.Etcd.Spec.Role, s.status.CAExpiry = etcdv1.EventsRole, s.in(day)
	}, "Problem CAExpiring: .*the Cluster's main EtcdadmCluster"),
	"a CA in rotation": finds(func(s scene) {
		s.status.CAExpiry = s.in(day)
		s.set(etcdv1.CertificatesCurrentCondition, no, plan.ReasonRotatingCA, "Rotating.")
	}, "Warning CAExpiring"),
	"an expired CA": finds(func(s scene) { s.status.CAExpiry = s.in(-day) }, "Problem CAExpiring: The CA expired"),
}

func appliedBy(tool GitOpsTool) func(scene) {
	return func(s scene) { s.Handover.Tools = []GitOpsTool{tool} }
}

var gitOpsCases = map[string]ruleCase{
	"one revert":           finds(func(s scene) { s.Offer = plan.Offer{Count: 2, At: s.Now} }, "Warning EndpointsReverted"),
	"an old revert":        finds(func(s scene) { s.Offer = plan.Offer{Count: 2, At: s.Now.Add(-plan.OfferMemory)} }),
	"the manager gave way": finds(func(s scene) { s.block(plan.ReasonEndpointsReverted, "Reverted.") }, "Problem EndpointsReverted"),
	"a tool owns it":       finds(appliedBy(GitOpsTool{Name: Flux, Owns: true}), "Problem GitOpsAppliesEndpoints: Flux owns.*spec.ignore"),
	"a tool shares it":     finds(appliedBy(GitOpsTool{Name: ArgoCD, Owns: true, Shares: true, Setting: FieldApplied}), "Problem GitOpsAppliesEndpoints"),
	"a tool owns a variable": finds(func(s scene) { appliedBy(GitOpsTool{Name: ArgoCD, Owns: true})(s); s.Handover.Field = variable },
		"Problem GitOpsAppliesEndpoints: .*Leave etcdEndpoints out of the manifest.*ServerSideApply=true"),
	"a tool ignores it":    finds(appliedBy(GitOpsTool{Name: ArgoCD, Owns: true, Setting: FieldIgnored})),
	"a tool may apply it":  finds(appliedBy(GitOpsTool{Name: FluxHelm}), "Warning GitOpsAppliesEndpoints: .*HelmRelease"),
	"settings not read":    finds(appliedBy(GitOpsTool{Name: Flux, Err: forbidden}), "Unchecked GitOpsAppliesEndpoints"),
	"before the hand-over": finds(func(s scene) { appliedBy(GitOpsTool{Name: Flux, Owns: true})(s); s.status.Endpoints = "" }),
	"stable endpoints":     finds(func(s scene) { appliedBy(GitOpsTool{Name: Flux, Owns: true})(s); s.Handover.Field.Constant = true }),
}

func ruleNames() (names []string) {
	for _, rule := range installationRules {
		names = append(names, rule.name)
	}
	for _, rule := range clusterRules {
		names = append(names, rule.name)
	}
	return names
}

func TestRules(t *testing.T) {
	fired := map[string]bool{}
	for _, cases := range []map[string]ruleCase{installationCases, stateCases, memberCases, backupCases, certificateCases, gitOpsCases} {
		for name, c := range cases {
			s := soundScene()
			c.change(s)
			report := Judge(s.Facts)
			var lines []string
			counts := map[Severity]int{}
			for _, f := range report.Findings {
				lines, fired[f.Check] = append(lines, fmt.Sprintf("%s %s: %s %s", f.Severity, f.Check, f.Message, f.Remedy)), true
				counts[f.Severity]++
			}
			t.Run(name, func(t *testing.T) {
				g := NewWithT(t)
				g.Expect(lines).To(HaveLen(len(c.want)))
				for i, pattern := range c.want {
					g.Expect(lines[i]).To(And(MatchRegexp("^"+pattern), Not(ContainSubstring("%!"))))
					g.Expect(report.Findings[i].Remedy).NotTo(BeEmpty())
				}
				g.Expect([]int{report.Problems, report.Warnings, report.Unchecked}).To(Equal([]int{counts[Problem], counts[Warning], counts[Unchecked]}))
			})
		}
	}
	NewWithT(t).Expect(slices.DeleteFunc(ruleNames(), func(name string) bool { return fired[name] })).To(BeEmpty(), "rules without a case")
}

func TestTheManualListsTheRulesAndTheDefects(t *testing.T) {
	g := NewWithT(t)
	page, err := os.ReadFile("../../../../docs/doctor.md")
	g.Expect(err).NotTo(HaveOccurred())
	var listed []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]\\w+)` \\|").FindAllSubmatch(page, -1) {
		listed = append(listed, string(row[1]))
	}
	g.Expect(listed).To(Equal(ruleNames()))
	for _, d := range defects {
		g.Expect(string(page)).To(MatchRegexp(`(?i)\| 3\.%d\.%d \| %s`, d.minor, d.fixedIn, d.effect))
	}
}
