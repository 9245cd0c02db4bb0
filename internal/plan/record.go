package plan

import (
	"slices"
	"time"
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

// Outcome returns how the restore of that name ended, if it has.
func (r Record) Outcome(name string) (Outcome, bool) {
	if i := slices.IndexFunc(r.Outcomes, func(o Outcome) bool { return o.Name == name }); i >= 0 {
		return r.Outcomes[i], true
	}
	return Outcome{}, false
}
