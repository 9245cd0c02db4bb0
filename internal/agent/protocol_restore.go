package agent

import "time"

// RevisionBump is how far a restore moves the revision ahead, so that no client has seen the new ones.
const RevisionBump = 1_000_000_000

// RehearseRequest changes nothing. It is refused if the host could not restore from its own data:
// if it has none, or no etcdutl of 3.5.10 or later, or too little disk, or if its member serves with a quorum.
type RehearseRequest struct{}

// FenceRequest stops etcd and durably keeps it from starting. It returns once the process is gone.
// A host that has no member is fenced too, so that a StartRequest that is still on its way is refused.
//
// In all requests of a restore, Token is the token of the new cluster. A host that has been reset or started
// under a token ignores a FenceRequest with that token, and refuses a StartRequest with an earlier cluster's.
type FenceRequest struct {
	Token string `json:"token"`
	// Replaces is the FenceStatus.Token that the caller last saw. If the host has had another fence since, the
	// request is refused: it was overtaken by that of a later restore. Nil checks nothing.
	Replaces *string `json:"replaces,omitempty"`
}

// FenceStatus stays set until a FenceRequest with another token.
type FenceStatus struct {
	// Token is set once the fence holds.
	Token string `json:"token"`
	// Lifted is true once the host has been reset, or started on restored data, under Token.
	Lifted bool `json:"lifted,omitempty"`
	// Revision is that of the fenced data, and Modified is when that was last written. Both are zero if there is none.
	Revision int64     `json:"revision,omitempty"`
	Modified time.Time `json:"modified,omitzero"`
	// Measuring is true until Revision is known.
	Measuring bool `json:"measuring,omitempty"`
}

// RestoreRequest prepares the data of a new cluster of one beside the host's own, which it leaves alone.
// The agent answers once it has the source, and works on. A request with another token discards what was prepared.
type RestoreRequest struct {
	Token   string `json:"token"`
	Name    string `json:"name"`
	PeerURL string `json:"peerURL"`
	// Source has no key of its own in version 1 of the protocol. See MarshalJSON.
	Source RestoreSource `json:"-"`
	// Size is that of a SentSnapshot, with its trailer.
	Size int64 `json:"size,omitempty"`
	// Changes is how many of those bytes are changes, which follow the snapshot and come before a trailer for both.
	// They are replayed up to Revision.
	Changes  int64 `json:"changes,omitempty"`
	Revision int64 `json:"revision,omitempty"`
	// After is a revision that clients may have seen. The new cluster starts RevisionBump above both it and the source.
	After int64 `json:"after,omitempty"`
	// Resume leaves the beginning of the snapshot out of the call. Client.Restore sets it from Status.Transfer.
	Resume ResumePoint `json:"resume,omitzero"`
}

// ResumePoint is the part of a snapshot that the caller has skipped. An agent that has other bytes drops them, and
// refuses with RefusalTemporary.
type ResumePoint struct {
	Offset int64 `json:"offset"`
	// SHA256 is that of the bytes before Offset, in hex.
	SHA256 string `json:"sha256"`
}

// TransferStatus reports on a snapshot that is on its way, or whose transfer or restore was cut short.
// It outlives a restart of the agent.
type TransferStatus struct {
	// Token and Size are those of the RestoreRequest.
	Token string `json:"token"`
	Size  int64  `json:"size"`
	// Received is how many bytes need not be sent again. It never includes the trailer.
	Received int64 `json:"received"`
}

// RestoreStatus reports on the last RestoreRequest whose source arrived whole. It outlives a restart of the agent.
type RestoreStatus struct {
	Token string `json:"token"`
	// State is never retried by the agent: a repeated request tries a failed one again.
	State InstallState `json:"state"`
	Error string       `json:"error,omitempty"`
	// Revision is that of the source, and Start that of the new cluster. They are set once State is InstallDone.
	Revision int64 `json:"revision,omitempty"`
	Start    int64 `json:"start,omitempty"`
}

// ResetRequest sets the data of a host that is fenced under Token aside, and makes the host one that has never
// had a member: Status.Etcd is empty, and a StartRequest under Token is accepted. It keeps etcd and its keys.
type ResetRequest struct {
	Token string `json:"token"`
}
