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

// Source is the data that a restore goes back to.
type Source struct {
	Survivor bool `json:"survivor,omitempty"`
	// Name is the snapshot's, and empty for the latest until that is found.
	Name string `json:"name,omitempty"`
	// ID and Version are set once the snapshot is found. A name may have been used twice.
	ID       string    `json:"id,omitempty"`
	Version  string    `json:"version,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	Revision int64     `json:"revision,omitempty"`
	Size     int64     `json:"size,omitempty"`
	// Unauthenticated is true if no known key has signed the snapshot.
	Unauthenticated bool `json:"unauthenticated,omitempty"`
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
	Name   string `json:"name"`
	Source Source `json:"source"`
	Phase  Phase  `json:"phase"`
	// Asked is the source as the EtcdRestore gave it.
	Asked Source `json:"asked,omitzero"`
	// Since is when the phase began.
	Since time.Time `json:"since"`
	// Seed starts the new cluster under Token.
	Token string `json:"token"`
	Seed  string `json:"seed,omitempty"`
	// After is the highest revision that a client is known to have been able to see.
	After int64 `json:"after,omitempty"`
	// OldSize is that of the database that it replaces, if a member told.
	OldSize int64 `json:"oldSize,omitempty"`
	// Saved says what became of the data that it replaces.
	Saved string `json:"saved,omitempty"`
	// Old are the hosts that may run a member of an earlier cluster. A restore that has some has stopped etcd.
	Old []OldHost `json:"old,omitempty"`
}

// OldHost is a host that must be fenced.
type OldHost struct {
	Name           string `json:"name"`
	Infrastructure string `json:"infrastructure"`
	// Fenced is true once its agent has said so.
	Fenced bool `json:"fenced,omitempty"`
}

// Outcome is how a restore ended. One that has no Failure started a cluster at At.
type Outcome struct {
	Name    string    `json:"name"`
	At      time.Time `json:"at"`
	Source  Source    `json:"source,omitzero"`
	Saved   string    `json:"saved,omitempty"`
	Failure string    `json:"failure,omitempty"`
}
