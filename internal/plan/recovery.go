package plan

import "time"

// Recovery is what is known of restores beside the Record.
type Recovery struct {
	// Requests are the EtcdRestores, oldest first.
	Requests []Request
	// Initial is true if a new cluster is to start from a snapshot.
	Initial  bool
	Transfer Transfer
	// OldData saves what the restore is about to replace.
	OldData RequiredSnapshot
	// OldDataAgain takes its place if that has ended too long before etcd can be stopped.
	OldDataAgain RequiredSnapshot
	// Heard has the silent old hosts that every answering agent has just tried to connect to. The value names
	// one that found etcd there, and is empty if none did.
	Heard map[string]string
	// Standing are the hosts of Restore.Old whose Machines are gone, but whose InfraMachines are not known to be.
	Standing []string
	// Abandoned are the hosts that View.Leftovers may have. One whose Machine was forced away may still serve.
	Abandoned []OldHost
}

// Request is an EtcdRestore.
type Request struct {
	Name   string
	Source Source
	// Begun and Settled are true if its status says that it runs, or that it has ended.
	Begun, Settled bool
	// FenceTimeout is how long a silent host is kept. With zero it is kept for ever.
	FenceTimeout time.Duration
	// PoweredOff names Machines, and members without one by ID.
	PoweredOff []string
}

// SourceKind is where a restore takes its data from.
type SourceKind int

// The kinds of Source.
const (
	FromSnapshot SourceKind = iota
	// FromSurvivor takes the data of the host that has the newest.
	FromSurvivor
)

// Source is the data that a restore goes back to.
type Source struct {
	Kind SourceKind
	// Name is the snapshot's, and empty for the latest until that is found.
	Name string
	// Moment is what was asked for in place of a name, if anything.
	Moment Moment
	// Stream is set if changes are replayed on the snapshot. Revision and Time are then those at which they end.
	Stream string
	// ID and Version are set once the snapshot is found. A name may have been used twice.
	ID       string
	Version  string
	Time     time.Time
	Revision int64
	Size     int64
	// Unauthenticated is true if no known key has signed the snapshot.
	Unauthenticated bool
}

// Moment is a point in time to go back to: a time, or else a revision.
type Moment struct{ UnixMilli, Revision int64 }

// Time is zero for a revision.
func (m Moment) Time() time.Time {
	if m.Revision != 0 || m.UnixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(m.UnixMilli).UTC()
}

// Transfer is the manager's last try at reading a source, under the token that is to be started. It may be forgotten.
type Transfer struct {
	Running bool
	// Error is why it failed, until it is time for the next. If Final, that would fail too.
	Error string
	Final bool
	// FailingSince is when the first try failed.
	FailingSince time.Time
}

// Phase is how far a restore has come.
type Phase string

// The phases, in order.
const (
	// Verifying readies the source, and stops nothing.
	Verifying Phase = "Verifying"
	// Fencing makes sure that no old member serves, or ever will.
	Fencing Phase = "Fencing"
	// Starting starts the seed. It ends when the Record names the new cluster.
	Starting Phase = "Starting"
	// Growing leaves the rest to the ordinary rules.
	Growing Phase = "Growing"
)

func (p Phase) stopped() bool { return p == Fencing || p == Starting }

// Restore is the restore that is under way.
type Restore struct {
	Name   string
	Source Source
	Phase  Phase
	// Asked is the source as the EtcdRestore gave it.
	Asked Source
	// Since is when the phase began or, in Verifying, when saving the old data first failed.
	Since time.Time
	// Seed starts the new cluster under Token.
	Token string
	Seed  string
	// After is the highest revision that a client is known to have been able to see.
	After int64
	// OldSize is that of the database that it replaces, if a member told.
	OldSize int64
	// Saved says what became of the data that it replaces.
	Saved string
	// Old are the hosts that may run a member of an earlier cluster. A restore that has some has stopped etcd.
	Old []OldHost
}

// OldHost is a host that must be fenced.
type OldHost struct {
	Name           string
	Infrastructure string
	// Fenced is true once its agent has said so.
	Fenced bool
}

// Outcome is how a restore ended. One that has no Failure started a cluster at At.
type Outcome struct {
	Name    string
	At      time.Time
	Source  Source
	Saved   string
	Failure string
}
