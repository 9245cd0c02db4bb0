package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

const listHashPrefix = "list-"

// ListHash names a list of endpoints, so that an acknowledgement can be for that list alone.
func ListHash(endpoints []string) string {
	sum := sha256.Sum256([]byte(strings.Join(endpoints, ",")))
	return listHashPrefix + hex.EncodeToString(sum[:5])
}

// lists are all the lists of endpoints that a client may have, the published one last.
func (c *cluster) lists() [][]string {
	return append(slices.Clip(c.Record.Earlier), c.Record.Endpoints)
}

func (c *cluster) published(s *participant) bool {
	return slices.Contains(c.Record.Endpoints, s.ClientURL)
}

// clients adds the lists that the control plane was seen to have, which somebody else may have written.
// A deletion has been allowed in spite of them.
func (c *cluster) clients() [][]string {
	if c.Teardown == Destroy {
		return nil
	}
	if len(c.Record.Endpoints) == 0 {
		return slices.Concat(c.lists(), c.ControlPlane.Lists, c.foreignLists())
	}
	return append(c.lists(), c.ControlPlane.Lists...)
}

// foreignLists are what the clients of a joined etcd may have until our first list. The API servers of a stacked control
// plane have none: each calls its own host, and goes with it.
func (c *cluster) foreignLists() [][]string {
	if c.ControlPlane.Stacked || c.Spec.Handover == None {
		return nil
	}
	// The spec's list counts whole: a host of ours may get the address of a voter that has left.
	lists := [][]string{slices.Sorted(slices.Values(c.Spec.Join)), c.urls((*participant).isForeign)}
	return without(slices.CompactFunc(lists, slices.Equal), nil)
}

// listed is true for every member while a list is lost, because a new host may have an address that is on it.
func (c *cluster) listed(s *participant) bool {
	return slices.ContainsFunc(c.Record.Earlier, lostList) ||
		slices.ContainsFunc(c.clients(), func(list []string) bool { return slices.Contains(list, s.ClientURL) })
}

func lostList(list []string) bool { return len(list) == 0 }

// lastOnAList is true if some client lists this voter and no other healthy one.
func (c *cluster) lastOnAList(s *participant) bool {
	return s.voter() && slices.ContainsFunc(c.clients(), func(list []string) bool {
		return slices.Contains(list, s.ClientURL) && c.first(func(o *participant) bool {
			return o != s && o.voter() && o.healthy() && slices.Contains(list, o.ClientURL)
		}) == nil
	})
}

// servingURLs is the list that the membership calls for. Health plays no part, so it cannot flap.
func (c *cluster) servingURLs() []string {
	if len(c.Spec.StableEndpoints) > 0 {
		// While the stable endpoints change, the old ones stand until every member has the new.
		for _, list := range [][]string{c.Spec.StableEndpoints, c.Record.Endpoints} {
			if len(list) > 0 && c.first(func(s *participant) bool { return s.serving() && !s.answersTo(list) }) == nil {
				return list
			}
		}
	}
	return c.urls((*participant).serving)
}

func (s *participant) answersTo(list []string) bool {
	return !slices.ContainsFunc(list, func(url string) bool { return !slices.Contains(s.Aliases, url) })
}

func (c *cluster) urls(is func(*participant) bool) []string {
	urls := slices.Grow([]string(nil), c.count(is))
	for _, s := range c.participants {
		if is(s) {
			urls = append(urls, s.ClientURL)
		}
	}
	slices.Sort(urls)
	return urls
}

// publishEndpoints changes the list as seldom as it can, because each change replaces the control plane.
func publishEndpoints(c *cluster) []Step {
	// Until a Machine names its member, the record alone leads to the cluster, and no client may depend on that.
	if len(c.Record.Endpoints) == 0 && c.first(hasJoined) == nil {
		return nil
	}
	// The first list records those of foreignLists, which depend on whether the control plane is stacked.
	if len(c.Record.Endpoints) == 0 && c.mayBeStacked() {
		return []Step{{Action: Blocked, Notice: c.ControlPlane.Fault}}
	}
	urls := c.nextList()
	// An acknowledgement that is already there must not pass for one of the new list.
	if c.Ack.Set || len(urls) == 0 || slices.Equal(urls, c.Record.Endpoints) {
		return nil
	}
	record := c.Record
	switch {
	case c.Spec.Handover == None:
	case len(record.Endpoints) > 0:
		record.Earlier = without(c.lists(), urls)
	case c.ClientSecret:
		record.Earlier = c.guessEarlierLists(urls) // no voter was known when the record was rebuilt
	default:
		record.Earlier = append(slices.Clip(record.Earlier), without(c.foreignLists(), urls)...)
	}
	record.Endpoints = urls
	return []Step{write(record, ReasonPublishing, fmt.Sprintf("Publishing the endpoints %s.", strings.Join(urls, ",")))}
}

// nextList is the list to publish now, or nil if it is not the time.
func (c *cluster) nextList() []string {
	onList := func(is func(*participant) bool) bool {
		return c.first(func(s *participant) bool { return s.voter() && c.published(s) && is(s) }) != nil
	}
	doomed := func(s *participant) bool {
		return s.expired || s.corrupt || ((s.Deleting || c.retiring(s)) && s.health == Unhealthy)
	}
	// Until our first list clients have the source's, and no more members can join until a dead one on it has left.
	sourceLost := len(c.Record.Endpoints) == 0 && c.first(func(s *participant) bool {
		return (c.retiring(s) || (c.joins() && !s.foreign)) && doomed(s) && c.lastOnAList(s)
	}) != nil
	// Every list needs a voter that no call may yet remove.
	reliable := func(s *participant) bool { return !s.corrupt && !c.mayYetBeRemoved(s) }
	stranded := !onList(func(s *participant) bool { return s.serving() && !s.expired && reliable(s) })
	serving := c.count((*participant).serving)
	switch {
	case c.first(func(s *participant) bool { return s.serving() && s.healthy() && reliable(s) }) == nil:
		// If only members that were leaving still work, clients go back to them, or the dead could never be removed.
		if sourceLost || (onList(doomed) && !onList(func(s *participant) bool { return !doomed(s) && reliable(s) })) {
			return c.fallbackURLs()
		}
		return nil
	case sourceLost, stranded && onList(doomed):
		// The list itself would hold up the repair.
	case !c.batchOver() || serving > c.Spec.Replicas:
		return nil
	case serving == c.Spec.Replicas:
	// Short of replicas and at the cap: only a new list lets released members go and make room.
	case !onList(func(s *participant) bool { return s.Ownership == Released }) || (!stranded && c.needsRoom()):
		return nil
	}
	return c.servingURLs()
}

// fallbackURLs are those of all voters with a Machine, and of the foreign ones if none of those works.
// If each of them may yet be removed, a published one without a Machine stays.
func (c *cluster) fallbackURLs() []string {
	works := func(s *participant) bool { return s.voter() && s.healthy() && !s.corrupt }
	helpless := c.first(func(s *participant) bool { return !s.stray && works(s) }) == nil
	ours := func(s *participant) bool { return s.voter() && (!s.stray || (helpless && s.foreign && works(s))) }
	if n := c.count(ours); n == 0 || c.count(func(s *participant) bool { return ours(s) && c.mayYetBeRemoved(s) }) < n {
		return c.urls(ours)
	}
	return c.urls(func(s *participant) bool { return ours(s) || (s.voter() && c.published(s)) })
}

// recoverLists rebuilds the lists of a lost record from status.
func (c *cluster) recoverLists() (endpoints []string, earlier [][]string) {
	if len(c.Announced) == 0 && !c.ClientSecret && !c.Spec.Events {
		return nil, nil
	}
	if endpoints = slices.Sorted(slices.Values(c.Announced)); len(endpoints) == 0 {
		endpoints = c.voterURLs()
	}
	if c.Spec.Handover != None && (c.HandoverPending || len(c.Announced) == 0) {
		earlier = c.guessEarlierLists(endpoints)
	}
	return endpoints, earlier
}

// guessEarlierLists is for when status cannot say what clients have. Any one voter may be all that is left of their
// list, so each counts as a list until the next acknowledgement. The empty list stands for the one that is lost.
func (c *cluster) guessEarlierLists(published []string) [][]string {
	eachAlone := slices.Collect(slices.Chunk(c.voterURLs(), 1))
	return append([][]string{{}}, without(eachAlone, published)...)
}

func (c *cluster) voterURLs() []string {
	return c.urls(func(s *participant) bool { return (s.voter() || (!c.quorum && s.Ready)) && s.ClientURL != "" })
}

func without(lists [][]string, unwanted []string) [][]string {
	return slices.DeleteFunc(slices.Clone(lists), func(list []string) bool { return slices.Equal(list, unwanted) })
}

// acknowledgeHandover forgets the lists that no client has any more.
func acknowledgeHandover(c *cluster) []Step {
	if passed := c.listsPassed(); passed > 0 {
		record, now := c.Record, c.lists()[passed]
		record.Earlier = record.Earlier[passed:]
		return []Step{write(record, ReasonHandedOver, fmt.Sprintf("Clients now use the endpoints %s (%s).", strings.Join(now, ","), ListHash(now)))}
	}
	if c.Ack.Set {
		return []Step{{Action: ClearAck, Notice: because(ReasonCleaningUp, "Removing the upgrade-complete annotation, so that it counts for no later list.")}}
	}
	return nil
}

// listsPassed is how many of the earlier lists the clients have left behind.
func (c *cluster) listsPassed() int {
	switch {
	case c.Spec.Handover == None:
		return len(c.Record.Earlier)
	case c.Spec.Handover == Automatic:
		return rank(c.ControlPlane.Converged && c.offered()) * len(c.Record.Earlier)
	case !c.Ack.Set:
		return 0
	}
	hash := c.Ack.Value
	if !strings.HasPrefix(hash, listHashPrefix) {
		hash = ListHash(c.Announced)
	}
	passed := max(0, slices.IndexFunc(c.lists(), func(list []string) bool { return ListHash(list) == hash }))
	// A client can still take up the list that status shows.
	shown := slices.IndexFunc(c.lists(), func(list []string) bool { return slices.Equal(list, c.Announced) })
	if shown >= 0 && len(c.Announced) > 0 {
		return min(passed, shown)
	}
	return passed
}

// announcement holds status still while an acknowledgement is there, which would pass for one of the new list.
// An empty status is filled even then, unless there is an earlier list that the acknowledgement may be for.
func (c *cluster) announcement() []string {
	if len(c.Record.Endpoints) == 0 || (c.Ack.Set && len(c.Announced)+len(c.Record.Earlier) > 0) {
		return c.Announced
	}
	return c.Record.Endpoints
}

// clientsLag is true if a client may have another list than the published one.
func (c *cluster) clientsLag() bool {
	return len(c.Record.Earlier) > 0 || (c.ControlPlane.Machines > 0 && slices.ContainsFunc(c.ControlPlane.Lists, func(list []string) bool {
		return len(list) > 0 && !slices.Equal(list, c.Record.Endpoints)
	}))
}

func (c *cluster) handoverRemedy() string {
	if cp := &c.ControlPlane; c.Spec.Handover == Automatic && c.clientsLag() {
		return fmt.Sprintf("%d of %d control-plane Machines have the endpoints %s; all must have them, and serve. "+
			"If that stalls, read the control plane's conditions, and delete any Machine of it that started on a placeholder.",
			rank(c.offered())*cp.Moved, cp.Machines, strings.Join(c.Record.Endpoints, ","))
	}
	if len(c.Record.Earlier) == 0 {
		return "Bring back another member of the published endpoints."
	}
	return fmt.Sprintf("Point every client at %s, then set the annotation controlplane.cluster.x-k8s.io/upgrade-complete=%s on the EtcdadmCluster.",
		strings.Join(c.Record.Endpoints, ","), ListHash(c.Record.Endpoints))
}

func (c *cluster) pendingHandover() Notice {
	switch {
	case c.Record.ClusterID == 0 && c.HandoverPending, len(c.Record.Endpoints) == 0 && c.clientsLag():
		return because(ReasonWaitingForHandover, "Clients may still use earlier endpoints, and the record of them is lost.")
	case !c.clientsLag():
		return Notice{}
	}
	return because(ReasonWaitingForHandover, "Clients may still use earlier endpoints. "+c.handoverRemedy())
}

func awaitHandover(c *cluster) []Step {
	if pending := c.pendingHandover(); pending.IsSet() {
		return []Step{{Action: Wait, Notice: pending}}
	}
	return nil
}

// issueClientSecret comes after the first publication: a control plane starts as soon as the Secret exists.
func issueClientSecret(c *cluster) []Step {
	// Until its controller has seen the endpoints, it could still make a Machine with the placeholder.
	gated := c.Spec.Handover == Automatic && !c.ControlPlane.CopiesCertificate && (!c.offered() || !c.ControlPlane.Seen)
	if c.ClientSecret || c.Spec.Events || len(c.Record.Endpoints) == 0 || gated {
		return nil
	}
	if steps := c.awaitEventsOffer(); steps != nil {
		return steps
	}
	return []Step{{Action: IssueClientSecret, Signer: c.clientSigner(), Notice: because(ReasonPublishing, "Issuing the API server's client certificate.")}}
}
