// Package plan decides what happens next to one etcd cluster. It is pure: all that it knows is in a View,
// and all that it wants is in a Step. Start reading at the rules in next.go.
package plan

import (
	"strconv"
	"time"
)

// ID is etcd's identifier of a member or a cluster. Zero means none.
type ID uint64

// String returns the ID in hex, as etcdctl shows it.
func (id ID) String() string { return strconv.FormatUint(uint64(id), 16) }

// MarshalText writes the ID in hex.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads an ID in hex.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*id = ID(n)
	return err
}

// View is everything that is known about a cluster at one moment.
type View struct {
	Now time.Time
	// Token is random. It becomes the cluster token if this pass chooses a seed.
	Token string
	Spec  Spec

	// Paused says where a pause comes from. While it is set, nothing changes.
	Paused string
	// Obstacle is a fault outside etcd, such as a missing CA, under which only a teardown is safe.
	Obstacle Notice
	Teardown Teardown
	// Finalizing is true when the EtcdadmCluster itself is being deleted.
	Finalizing bool
	// InfrastructurePending is true until the Cluster's infrastructure, and so its failure domains, exist.
	InfrastructurePending bool
	// NoDomainsSince is since when the Cluster has reported no failure domain for a control plane, and none that
	// a Machine is in. Otherwise it is zero.
	NoDomainsSince time.Time

	Record Record
	// ClientSecret is true if the API server's client Secret exists.
	ClientSecret bool
	// Announced is the list of endpoints in status, which is the one that a person can have acted on.
	Announced []string
	// HandoverPending is the condition in status. It matters only if the Record is lost.
	HandoverPending bool
	Ack             Ack

	// ServiceSince is since when the Service behind stable endpoints has followed the members, or zero if it does not.
	ServiceSince time.Time
	// ControlPlane is set for an Automatic hand-over.
	ControlPlane ControlPlane

	// Machines are sorted oldest first.
	Machines  []Machine
	Leftovers []Leftover

	// Probes holds what each client URL answered just now. A URL that is missing was silent.
	Probes map[string]Probe
	// LeaderSees tells which members the leader has just heard from. It is nil if the leader did not say.
	LeaderSees map[ID]bool
	// Compacted is the revision that the history is compacted to. It is looked up only during an alarm.
	Compacted int64
	// StraysUnhealthySince carries Report.Strays' timers from the last pass.
	StraysUnhealthySince map[ID]time.Time

	// Denied is true if etcd has authentication enabled, and refuses the manager what takes the role root.
	Denied bool
	// Snapshotting is true while an EtcdSnapshot is being taken, or is about to be.
	Snapshotting bool

	Hosting            Hosting
	Credentials        Credentials
	Comparison         Comparison
	PreUpgradeSnapshot RequiredSnapshot
	Recovery           Recovery

	// Backoffs are actions that were tried a moment ago and are not to be tried yet again.
	Backoffs map[Attempt]Backoff
}

// Spec is what the user wants, with defaults applied.
type Spec struct {
	// Cluster is the name of the Cluster, which the names of the Secrets begin with.
	Cluster  string
	Replicas int
	MaxSurge int
	Version  string
	// Revision identifies what new Machines are made from.
	Revision string
	// Settings identifies the part of that which a host can change in place, and HostRevision the rest.
	Settings, HostRevision string
	// InPlace is the rollout's strategy. RolloutAfter, once it has passed, replaces the Machines that are older.
	InPlace      bool
	RolloutAfter time.Time
	// FailureDomains are those that Machines may be put in, sorted.
	FailureDomains []string
	// DomainsListed is true if the spec names the failure domains itself, or none. MissingDomains are those
	// of its list that the Cluster does not report.
	DomainsListed  bool
	MissingDomains []string
	// UnhealthyTimeout and JoinTimeout turn their repair off when they are zero.
	UnhealthyTimeout time.Duration
	JoinTimeout      time.Duration
	Handover         Handover
	// StableEndpoints, sorted, are published instead of the members' own URLs.
	StableEndpoints []string
	// Drain is how long whatever is behind the stable endpoints takes to follow a change of the members.
	Drain time.Duration
	// Defragment allows defragmentation.
	Defragment bool
	// Fault is set when no Machine can be made from the spec. Repair then copies a running member.
	Fault Notice
}

// Handover is a way to learn that clients have left a list of endpoints behind.
type Handover int

// The hand-overs. The zero value is the one that waits.
const (
	Manual Handover = iota
	None
	Automatic
)

// ControlPlane is what is known of a control plane that we give its endpoints.
type ControlPlane struct {
	Exists bool
	// Fault says why it cannot be driven.
	Fault Notice
	// Field names where the endpoints are written, and Asked is what that holds, sorted.
	Field string
	Asked []string
	// Seen is true once its controller works from Asked.
	Seen bool
	// Woken is true once it has been told of the client Secret.
	Woken bool
	// Lists are those that its Machines have, or that a new one would get.
	Lists [][]string
	// Moved of its Machines have Asked.
	Machines, Moved int
	// Converged is true if all of them do, and all serve.
	Converged bool
}

// Hosting tells whether the manager's own API server keeps its state in this cluster.
type Hosting int

// The hostings.
const (
	HostingUnknown Hosting = iota
	HostedElsewhere
	SelfHosted
)

// Teardown tells whether the whole cluster is to go.
type Teardown int

// The stages of a teardown.
const (
	NoTeardown Teardown = iota
	// AwaitWorkers holds everything still while the Cluster's deletion may yet need its API server.
	AwaitWorkers
	// Destroy deletes every Machine without removing its member.
	Destroy
	// Orphan lets the EtcdadmCluster go and leaves its Machines running.
	Orphan
	// Keep holds everything still under a Cluster that was deleted without its dependents.
	Keep
)

// Record is what must outlive status. It is written whole, by compare-and-swap.
type Record struct {
	// Seed is the Machine that starts the cluster under Token. Once ClusterID is set, only a restore changes the three.
	Seed  string `json:"seed,omitempty"`
	Token string `json:"token,omitempty"`
	// ClusterID means that the cluster is never initialised again.
	ClusterID ID `json:"clusterID,omitempty"`
	// FirstRevision is where a cluster began that was started on restored data.
	FirstRevision int64 `json:"firstRevision,omitempty"`
	// Unauthenticated names the snapshot that the data goes back to, if no known key had signed it.
	Unauthenticated string `json:"unauthenticated,omitempty"`
	// Endpoints is the published list, sorted.
	Endpoints []string `json:"endpoints,omitempty"`
	// Earlier are the lists published before it that a client may still have, oldest first.
	Earlier [][]string `json:"earlier,omitempty"`
	Failure Failure    `json:"failure,omitzero"`
	Offer   Offer      `json:"offer,omitzero"`

	Restart      Restart         `json:"restart,omitzero"`
	Rollback     Rollback        `json:"rollback,omitzero"`
	Defragmented Defragmentation `json:"defragmented,omitzero"`
	Compared     Compared        `json:"compared,omitzero"`

	Restore Restore `json:"restore,omitzero"`
	// Outcomes keeps a restore from running twice. The newest is last.
	Outcomes []Outcome `json:"outcomes,omitempty"`
}

// Offer counts how often one list had to be written into the control plane.
type Offer struct {
	List  string    `json:"list"`
	Count int       `json:"count"`
	At    time.Time `json:"at"`
}

// Failure counts the hosts of one revision that failed to join since the cluster was last whole.
type Failure struct {
	Count    int       `json:"count"`
	Revision string    `json:"revision"`
	Machine  string    `json:"machine"`
	At       time.Time `json:"at"`
	Cause    string    `json:"cause"`
	// NeedsPerson is true if that host could not install etcd.
	NeedsPerson bool `json:"needsPerson,omitempty"`
	// Domains counts, for each failure domain, the Machines whose host never answered.
	Domains map[string]int `json:"domains,omitempty"`
}

// Ack is the annotation that acknowledges a Manual hand-over.
type Ack struct {
	Set   bool
	Value string
}

// Ownership is how a Machine with the cluster's label relates to the EtcdadmCluster.
type Ownership int

// The ownerships.
const (
	// Stale is a controller reference with an old UID or API version, or none.
	Stale Ownership = iota
	Owned
	// Released is no longer a replica, but stays a voter until no client needs it.
	Released
)

// Machine is one Machine, with what its annotations record and what its host said just now.
type Machine struct {
	Name          string
	Created       time.Time
	FailureDomain string
	Ownership     Ownership
	Deleting      bool
	// Hooked is true while our pre-terminate hook protects the host.
	Hooked   bool
	UpToDate bool
	// InPlace is true if it is out of date, and Spec.Settings alone would bring it up to date.
	InPlace bool
	// SameHost is true if it has Spec.HostRevision.
	SameHost bool
	// Altered is true if its host may run other settings than its config has, so that a copy would not be one.
	Altered bool
	// Infrastructure identifies its InfraMachine.
	Infrastructure string
	// Provisioned is true once its provider has made a host. From then on FailureDomain may be the provider's choice.
	Provisioned bool
	// DeleteFirst and Remediate are Cluster API's delete-machine and remediate-machine annotations.
	DeleteFirst bool
	Remediate   bool
	Suspended   bool
	// Ready is the etcd-ready label.
	Ready bool

	Seal Seal
	// ClientURL and PeerURL are empty until the host's address is recorded, with its agent's pin.
	ClientURL string
	PeerURL   string
	// Aliases are the stable endpoints that its certificate is valid for.
	Aliases []string
	// OtherPeerURLs are set for a Machine that was taken over, whose member may use any of its addresses.
	OtherPeerURLs []string
	// Leaving is when it was released or its deletion began.
	Leaving time.Time
	// MemberID is recorded, at AddedAt, before a learner starts. It stays after the member has left.
	MemberID ID
	AddedAt  time.Time
	// Version is the etcd version that is installed, or that last ran.
	Version string
	// UnhealthySince carries MemberReport.UnhealthySince from the last pass.
	UnhealthySince time.Time

	Host Host
}

// Host is what a Machine's agent port answered.
type Host struct {
	Stage Stage
	// Detail says what is wrong, if anything, in the agent's or the network's own words.
	Detail string
	// Explained is true for a silent host if Detail has a message of the infrastructure provider's.
	Explained bool

	// Agent is true if the pinned agent answered. The fields from here on are its word.
	Agent bool
	// FailingSince is since when it has failed to install etcd, or to stage it. It may be forgotten.
	FailingSince time.Time
	// DiskFree is the room for etcd's data, or zero if the agent does not tell.
	DiskFree int64
	// Outdated is true if the manager has another agent for it, which it has not rejected.
	Outdated bool

	// Expiry, Issuer and Trust are those of a member's certificates, as in Credentials.
	Expiry        time.Time
	Issuer, Trust string

	// Settings are those that etcd is launched with. Reverted are the last that it was taken back from.
	Settings              string
	Reverted, RevertCause string
	// Staged gets other settings ready, and Restored the data of the cluster with another token.
	Staged, Restored Job
	Fence            Fence
}

// Job is work that an agent does in the background.
type Job struct {
	// For names the settings or the token. It is empty if there is no job.
	For   string
	Done  bool
	Error string
	// Revision is that of restored data, and FirstRevision where the new cluster begins.
	Revision, FirstRevision int64
}

// Stage tells how far a host has come.
type Stage int

// The stages of a host.
const (
	// HostSilent has no address or does not answer.
	HostSilent Stage = iota
	// HostFresh answers, and needs the agent, a pin or the request to install.
	HostFresh
	HostInstalling
	HostInstallFailed
	// HostInstalled is ready to join, and has never been told to start etcd.
	HostInstalled
	HostRunning
	// HostStopped is an agent's word that etcd is not running, or keeps exiting.
	HostStopped
	// HostLost is an agent's word that the member cannot come back: its data or its address is gone.
	HostLost
	// HostStranger answers, but not with the pinned key: the host was wiped, or its address reused.
	HostStranger
)

// Leftover is an EtcdadmConfig, and perhaps an InfraMachine, that has no Machine.
type Leftover struct {
	Name     string
	Revision string
	// Used is true if it once had a Machine, so that its host may be running.
	Used bool
}

// Answer is how far a probe of a client URL came.
type Answer int

// The answers.
const (
	// Silent is a time-out, or any failure that proves nothing.
	Silent Answer = iota
	// Refused means that nothing listens.
	Refused
	// Answered is a member that gave its status, but no linearizable read. A learner never gives more.
	Answered
	// Serving is a member that gave a linearizable read, which proves that there is quorum.
	Serving
)

// Probe is what one client URL answered.
type Probe struct {
	Answer Answer
	// Detail says why the probe came no further.
	Detail string

	// The fields from here on are set if Answer is at least Answered.
	ClusterID ID
	MemberID  ID
	Leader    ID
	Version   string
	// Committed and Applied are raft indexes. A learner's are read after the leader's, and those after
	// an entry that was committed for the purpose, so that an idle learner cannot be caught up by standing still.
	Committed uint64
	Applied   uint64
	Alarms    []Alarm
	Revision  int64
	// StorageVersion follows the cluster's version. etcd 3.5 does not tell it.
	StorageVersion string
	// Size is that of the database file, of which InUse would be left by a defragmentation.
	Size, InUse, Quota int64

	// Members is set if Answer is Serving. It is sorted by ID.
	Members []Member
}

// Member is an entry of etcd's membership. One that has never started has no name and no client URL.
type Member struct {
	ID        ID
	Name      string
	PeerURL   string
	ClientURL string
	Learner   bool
}

// Alarm is raised by one member, and stops the writes of all.
type Alarm struct {
	Member ID
	Type   string
}
