package plan

import (
	"fmt"
	"slices"
)

// disposable is true only if nothing suggests that the cluster has ever held data.
func (c *cluster) disposable() bool {
	return c.Record.ClusterID == 0 && !c.joins() && !c.ClientSecret && len(c.Record.Endpoints)+len(c.Announced) == 0 && c.first(hasJoined) == nil
}

func hasJoined(s *participant) bool { return !s.stray && (s.Ready || s.MemberID != 0) }

// unrecordedClusterID is the cluster that the seed serves or, if the record was lost, the one that every
// answering member serves.
func (c *cluster) unrecordedClusterID() ID {
	if c.awaitsJoin() {
		return c.sourceClusterID()
	}
	var id ID
	disposable := c.disposable()
	for _, s := range c.participants {
		p := c.Probes[s.ClientURL]
		switch {
		case p.Answer != Serving:
		case disposable:
			if s.Name == c.Record.Seed && p.servesAlone(s.Name) {
				id = p.ClusterID
			}
		case !hasJoined(s) || (s.MemberID != 0 && s.MemberID != p.MemberID) || c.mayPredateARestore(s, p):
		case id != 0 && id != p.ClusterID:
			return 0
		default:
			id = p.ClusterID
		}
	}
	return id
}

// mayPredateARestore is a host that was let go, if it was declared off or its cluster has no member on a host that is kept.
// A restore lets a host go unfenced if a person declares it to be off, and it may come back.
func (c *cluster) mayPredateARestore(s *participant, p Probe) bool {
	if !s.letGo() {
		return false
	}
	kept := c.all(func(o *participant) bool { return hasJoined(o) && !o.letGo() })
	forcedAway := slices.DeleteFunc(slices.Clone(c.Leftovers), func(l Leftover) bool { return !l.Used })
	if len(kept)+len(forcedAway) == 0 {
		return false // no other host can have later data
	}
	declaredOff := slices.ContainsFunc(c.Recovery.Requests, func(r Request) bool { return slices.Contains(r.PoweredOff, s.Name) })
	listsKept := slices.ContainsFunc(kept, func(o *participant) bool { return c.mayRunMemberOf(o, p) })
	listsForcedAway := slices.ContainsFunc(forcedAway, func(l Leftover) bool { return l.listedIn(p.Members) })
	return declaredOff || (!listsKept && !listsForcedAway)
}

// mayRunMemberOf is true if the probe lists the Machine's member, unless its host answers for another cluster.
func (c *cluster) mayRunMemberOf(s *participant, p Probe) bool {
	if own := c.Probes[s.ClientURL]; own.Answer >= Answered && own.ClusterID != p.ClusterID {
		return false
	}
	return slices.ContainsFunc(p.Members, func(m Member) bool { return s.MemberID == m.ID || hasOneOfItsAddresses(c, &m, &s.Machine) })
}

// initialise records a seed, starts it, and records the cluster that it forms, in that order.
func initialise(c *cluster) []Step {
	record := c.Record
	seed := c.first(func(s *participant) bool { return s.Name == record.Seed && s.live() })
	switch {
	case seed == nil:
		next := c.first((*participant).joiner)
		if next == nil {
			return nil
		}
		record.Seed, record.Token = next.Name, c.Token
		return []Step{write(record, ReasonInitializing, fmt.Sprintf("Choosing %s to start the cluster.", next.Name))}
	case !seed.wanted:
		return nil
	case c.quorum:
		if c.Recovery.Initial && (!seed.Host.Agent || seed.Host.Stage == HostInstalled) {
			break // only the agent knows where the restored cluster began, and its answer may predate the start
		}
		record.ClusterID, record.FirstRevision = c.membership.ClusterID, seed.Host.Restored.FirstRevision
		record.Compared.At = c.Now
		return []Step{write(record, ReasonInitializing, fmt.Sprintf("Recording cluster %s, which %s has started.", record.ClusterID, seed.Name))}
	case seed.Host.Stage == HostInstalled && c.Recovery.Initial:
		return []Step{c.startFromSnapshot(seed)}
	case seed.Host.Stage == HostInstalled:
		return []Step{on(seed, StartSeed, ReasonInitializing, fmt.Sprintf("Starting the cluster on %s.", seed.Name))}
	}
	return []Step{wait(ReasonWaitingForEtcd, fmt.Sprintf("Waiting for %s to start the cluster. %s", seed.Name, c.trouble(seed)))}
}

// mayYetStartTheCluster is true for the seed while a write that timed out could yet record its cluster.
func (c *cluster) mayYetStartTheCluster(machine string) bool {
	return c.disposable() && machine == c.Record.Seed && c.Record.Token != ""
}

// abandonSeed makes such a write conflict, so that the seed's host can be destroyed.
func (c *cluster) abandonSeed() Step {
	record := c.Record
	record.Token = ""
	return write(record, ReasonCleaningUp, fmt.Sprintf("Recording that %s starts no cluster.", record.Seed))
}

// recoverIdentity is for a cluster that has held data but has no record: it can only be found again.
func recoverIdentity(c *cluster) []Step {
	if c.quorum {
		record := c.Record
		record.ClusterID = c.membership.ClusterID
		record.Endpoints, record.Earlier = c.recoverLists()
		record.Rollback, record.Foreign = c.recoverRollback(), c.foreignVoters()
		return []Step{write(record, ReasonAdopting, fmt.Sprintf("Recording cluster %s, which was already running.", record.ClusterID))}
	}
	if c.first((*participant).mislabelled) != nil {
		return reportMislabelled(c)
	}
	if s := c.first(func(s *participant) bool { return s.letGo() && c.Probes[s.ClientURL].Answer == Serving }); s != nil {
		return []Step{blocked(ReasonAlreadyInitialized, fmt.Sprintf("%s serves, but was let go, and may hold the data from before a restore whose record is lost. "+
			"No other member serves. Bring the others back, or create an EtcdRestore.", s.Name))}
	}
	if s := c.first(hasJoined); s != nil {
		return []Step{blocked(ReasonAlreadyInitialized, fmt.Sprintf("%s has been a member, so no new cluster is started, but the members do not serve one cluster. "+
			"Bring them back, or check the manager's route to port 2379.", s.Name))}
	}
	if c.Spec.Events || c.joins() {
		return []Step{blocked(ReasonAlreadyInitialized, "Status shows endpoints, so this cluster has had members, and no new one is started. "+
			"Bring back its Machines, or create an EtcdRestore from the Latest snapshot.")}
	}
	return []Step{blocked(ReasonAlreadyInitialized, fmt.Sprintf("The Secret %s-apiserver-etcd-client exists, so this Cluster has had an etcd, and no new one is started. "+
		"Bring back its Machines, or create an EtcdRestore from the Latest snapshot. If the Secret is left from an earlier cluster, delete it.", c.Spec.Cluster))}
}
