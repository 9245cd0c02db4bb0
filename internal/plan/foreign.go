package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// ForeignVoter is a member of an etcd that was joined. It counts for quorum and is compared, is never repaired, and
// leaves only when View.Retire names it. It is recorded, so that it stays foreign when the spec's join is taken away.
type ForeignVoter struct {
	ID        ID
	ClientURL string
}

// A cluster that is to join another makes no Machine until that has proved to be sound.
var joinRules = []rule{adoptMachines, recordSource, unhookDepartedHosts}

func (s *participant) isForeign() bool { return s.foreign }

func (c *cluster) joins() bool { return len(c.Spec.Join) > 0 }

// awaitsJoin is true while only the spec's endpoints can tell which cluster this is.
func (c *cluster) awaitsJoin() bool {
	return c.joins() && c.Record.ClusterID == 0 && len(c.Announced) == 0 && c.first(func(s *participant) bool { return s.Ready }) == nil
}

// beforeFirstJoin is true while nothing has been done to the source.
func (c *cluster) beforeFirstJoin() bool {
	return len(c.Record.Foreign) > 0 && len(c.Record.Endpoints) == 0 && c.first(hasJoined) == nil
}

// sourceClusterID is zero unless all of the spec's endpoints that answer are of one cluster.
func (c *cluster) sourceClusterID() (id ID) {
	for _, url := range c.Spec.Join {
		if p := c.Probes[url]; p.Answer >= Answered {
			if id != 0 && id != p.ClusterID {
				return 0
			}
			id = p.ClusterID
		}
	}
	return id
}

// lostForeignVoters is true if status tells of some, and the record is lost.
func (c *cluster) lostForeignVoters() bool { return c.Record.ClusterID == 0 && len(c.ShownForeign) > 0 }

// findForeign leaves out a member whose own Machine was forced away.
func (c *cluster) findForeign() {
	if !c.joins() && len(c.Record.Foreign) == 0 && !c.lostForeignVoters() {
		return
	}
	for _, s := range c.all(func(s *participant) bool { return s.stray && s.voter() }) {
		recorded := slices.ContainsFunc(c.Record.Foreign, func(f ForeignVoter) bool { return f.ID == s.MemberID }) ||
			(c.lostForeignVoters() && slices.Contains(c.ShownForeign, s.MemberID))
		if s.foreign = !c.forcedAway(s) && (recorded || c.joins()); !s.foreign {
			continue
		}
		s.Name += " (" + cmp.Or(s.member.Name, "never started") + ")"
		// It may advertise an address that only its own host can use.
		answers := func(url string) bool { return c.Probes[url].MemberID == s.MemberID }
		if i := slices.IndexFunc(c.Spec.Join, answers); i >= 0 && !answers(s.ClientURL) {
			s.ClientURL = c.Spec.Join[i]
		}
	}
}

// forcedAway is a stray member that runs on the host of a Leftover.
func (c *cluster) forcedAway(s *participant) bool {
	return s.stray && slices.ContainsFunc(c.Leftovers, func(l Leftover) bool { return l.Name == s.member.Name })
}

func (c *cluster) foreignVoters() []ForeignVoter {
	var voters []ForeignVoter
	for _, s := range c.all((*participant).isForeign) {
		voters = append(voters, ForeignVoter{ID: s.MemberID, ClientURL: s.member.ClientURL})
	}
	return voters
}

func recordForeignVoters(c *cluster) []Step {
	voters := c.foreignVoters()
	if slices.Equal(voters, c.Record.Foreign) {
		return nil
	}
	record := c.Record
	record.Foreign = voters
	return []Step{write(record, ReasonCleaningUp, fmt.Sprintf("Recording that the cluster has %s.", Plural(len(voters), "foreign voter")))}
}

func recordSource(c *cluster) []Step {
	switch fault := cmp.Or(c.sourceFault(), c.fault); {
	case fault.IsSet():
		return []Step{{Action: Blocked, Notice: fault}}
	case c.unsettled:
		return awaitAgreement(c)
	}
	record := c.Record
	record.Seed, record.Token, record.ClusterID, record.Foreign = "", "", c.membership.ClusterID, c.foreignVoters()
	return []Step{write(record, ReasonAdopting, fmt.Sprintf("Recording cluster %s, which is to be joined. It has %s.", record.ClusterID, Plural(len(record.Foreign), "foreign voter")))}
}

// sourceFault says why the first member must not join yet.
func (c *cluster) sourceFault() Notice {
	unusable := func(why string) Notice { return because(ReasonSourceUnusable, "spec.join: "+why) }
	sick := c.first(func(s *participant) bool { return s.foreign && !s.healthy() })
	learner := c.first(func(s *participant) bool { return s.stray && s.learner() && s.member.Name != "" })
	plain := c.first(func(s *participant) bool { return s.foreign && strings.Contains(s.member.PeerURL, "http://") })
	switch {
	case !c.quorum:
		return c.sourceSilence()
	case c.lowest.known() && c.lowest.minor < oldestMinor:
		return unusable(fmt.Sprintf("a member runs etcd %s. Upgrade every member to 3.%d or later first.", c.lowest, oldestMinor))
	case c.Denied:
		return denial
	case sick != nil:
		return unusable(fmt.Sprintf("%s does not serve at %s: %s Bring it back, add the URL at which the manager reaches it to the endpoints, or remove it with etcdctl.",
			sick.Name, cmp.Or(sick.ClientURL, "any address"), sentence(failure(sick.probe))))
	case learner != nil:
		return unusable(learner.member.Name + " is a learner. Promote or remove it with etcdctl.")
	case plain != nil:
		return unusable(plain.Name + " has a peer URL without TLS, and so could not call our members. Give every member peer certificates from the CA first.")
	case len(c.membership.Alarms) > 0:
		return unusable(fmt.Sprintf("etcd has a %s alarm. Put its cause right, and run etcdctl alarm disarm.", c.membership.Alarms[0].Type))
	case c.first(showsDowngrade) != nil:
		return unusable("etcd is being downgraded, and no member can join. Finish that, or run etcdctl downgrade cancel.")
	case !hasRoom(c.size(), c.Spec.Quota):
		return unusable(fmt.Sprintf("the database does not fit into our quota of %d MiB with a tenth to spare, and a full member stops the writes of all. "+
			"Raise quota-backend-bytes in spec.etcdadmConfigSpec.extraArgs.", c.Spec.Quota>>20))
	}
	return c.stackedFault()
}

func (c *cluster) sourceSilence() Notice {
	var answers []string
	for _, url := range c.Spec.Join {
		if p := c.Probes[url]; p.Answer >= Answered {
			answers = append(answers, fmt.Sprintf("%s: a member of cluster %s answers", url, p.ClusterID))
		} else {
			answers = append(answers, url+": "+failure(p))
		}
	}
	return because(ReasonSourceUnusable, fmt.Sprintf("spec.join.endpoints lead to no one etcd that has quorum. %s. "+
		"Check the manager's route to them, and that spec.join.secretName holds the CA of both their server and their client certificates.", strings.Join(answers, "; ")))
}

// stackedFault holds for every join: such a control plane removes each member that is not on one of its Nodes.
func (c *cluster) stackedFault() Notice {
	if cp := &c.ControlPlane; cp.Stacked && !cp.Paused && (c.joins() || len(c.Record.Foreign) > 0) {
		return because(ReasonSourceUnusable, fmt.Sprintf("spec.join: the %s runs its own etcd and is not paused, so it would remove our members. Use kubectl etcd migrate.", cp.Kind))
	}
	return Notice{}
}

// mayBeStacked is true while the foreign voters may be those of a control plane that cannot be read.
func (c *cluster) mayBeStacked() bool { return c.ControlPlane.Unread && len(c.Record.Foreign) > 0 }

// joinFault says why no learner may be added beside the foreign voters.
func (c *cluster) joinFault() Notice {
	switch {
	case c.mayBeStacked():
		return c.ControlPlane.Fault
	case c.beforeFirstJoin():
		return c.sourceFault()
	}
	return c.stackedFault()
}

// foreignVersionFault keeps the way back open: etcd's version would rise once the last foreign voter has left.
func (c *cluster) foreignVersionFault() Notice {
	wanted := parseVersion(c.Spec.Version)
	s := c.first(func(s *participant) bool { return s.foreign && s.version().known() && s.version().minor < wanted.minor })
	if s == nil {
		return Notice{}
	}
	return because(ReasonUnsafeUpgrade, fmt.Sprintf("%s: %s is newer than the foreign %s, which runs %s. Use a release of 3.%d until the foreign voters are retired.",
		versionField, wanted, s.Name, s.version(), s.version().minor))
}

func (c *cluster) retiring(s *participant) bool {
	return s.foreign && slices.Contains(c.Retire, s.MemberID)
}

func retireForeignVoters(c *cluster) []Step {
	// removeCorruptMembers has the others, as that takes a fresh comparison.
	return c.removeInTurn(c.all(func(s *participant) bool { return c.retiring(s) && !s.corrupt }), c.retire)
}

func (c *cluster) retire(s *participant) Step {
	ours := c.count(func(o *participant) bool { return o.serving() && o.healthy() })
	switch {
	case s.health == Unhealthy:
		return c.remove(s, "it is down, and is to be retired")
	case ours < c.Spec.Replicas || len(c.Record.Endpoints) == 0:
		return wait(ReasonWaitingForReplacement, fmt.Sprintf("Keeping %s until %d of our own members are healthy and published; %d are healthy.", s.Name, c.Spec.Replicas, ours))
	case c.listed(s):
		return wait(ReasonWaitingForHandover, fmt.Sprintf("Keeping %s: a client may list it. %s", s.Name, c.handoverRemedy()))
	}
	return c.checkDataBefore(c.remove(s, "it is to be retired"))
}

// removeInTurn takes those first that do not serve, and the leader last.
func (c *cluster) removeInTurn(leaving []*participant, remove func(*participant) Step) []Step {
	slices.SortStableFunc(leaving, c.removedFirst)
	var steps []Step
	for _, s := range leaving {
		if steps = append(steps, remove(s)); steps[len(steps)-1].Acts() {
			break // while etcd defers one removal it defers them all
		}
	}
	return steps
}

// admitForeignPeers restarts the members that take peers only by the name in our own certificates.
func admitForeignPeers(c *cluster) []Step {
	if !c.joins() {
		return nil
	}
	due := c.all(func(s *participant) bool {
		return s.voter() && s.Host.NamedPeersOnly && s.Host.Trust != "" && !s.Suspended
	})
	if len(due) == 0 {
		return nil
	}
	return append(c.beginRestart(due, Restart{Trust: c.Credentials.Trust, AnyPeer: true}),
		wait(ReasonAdmittingPeers, fmt.Sprintf("Waiting for every member to be a healthy voter, to restart %s for spec.join.", due[0].Name)))
}
