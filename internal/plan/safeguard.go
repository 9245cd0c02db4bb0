package plan

import (
	"fmt"
	"time"
)

// safeguardRetry is the pause after a snapshot has failed.
const safeguardRetry = time.Minute

// Safeguard is the snapshot that comes before what cannot be taken back: a change of the minor version, or a restore.
type Safeguard struct {
	// Name is empty if there is no storage.
	Name         string
	Exists, Done bool
	Created      time.Time
	// Failure says why the snapshot failed.
	Failure string
}

// unguarded is true while the spec asks for a minor version that no member runs yet, and the snapshot is still to come.
func (c *cluster) unguarded() bool {
	if c.Safeguard.Name == "" || c.Safeguard.Done || !c.lowest.known() {
		return false
	}
	wanted := parseVersion(c.Spec.Version)
	return wanted.minor > c.lowest.minor && c.first(func(s *seat) bool {
		return s.member != nil && parseVersion(s.Version).minor >= wanted.minor
	}) == nil
}

func (c *cluster) safeguardFault() Notice {
	if c.Safeguard.Failure == "" || !c.unguarded() {
		return Notice{}
	}
	return because(ReasonSnapshotFailed, fmt.Sprintf("spec.backup: the upgrade to %s waits for the EtcdSnapshot %s, which failed and is tried again. %s",
		c.Spec.Version, c.Safeguard.Name, sentence(c.Safeguard.Failure)))
}

func takeSafeguard(c *cluster) []Step {
	g := c.Safeguard
	switch {
	case !c.unguarded() || c.fault != c.safeguardFault():
		return nil
	case !g.Exists || (g.Failure != "" && c.Now.Sub(g.Created) >= safeguardRetry):
		return []Step{{Action: TakeSnapshot, Notice: because(ReasonTakingSnapshot, fmt.Sprintf("Taking the EtcdSnapshot %s before the upgrade to %s.", g.Name, c.Spec.Version))}}
	}
	return []Step{wait(ReasonTakingSnapshot, fmt.Sprintf("Waiting for the EtcdSnapshot %s before the upgrade to %s.", g.Name, c.Spec.Version))}
}
