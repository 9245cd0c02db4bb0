package sim

import (
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// clients are the API servers, and whoever points them at etcd. There is one kind for each hand-over.
type clients interface {
	// follow lets them react to the world. It is called whenever time passes.
	follow(w *world)
	// lists are the lists of endpoints that are in use.
	lists(w *world) [][]string
	// credentials are those that are in use.
	credentials(w *world) []credential
}

func clientsFor(handover plan.Handover) clients {
	switch handover {
	case plan.None:
		return instantClients{}
	case plan.Automatic:
		return &rollingClients{}
	}
	return &manualClients{}
}

// instantClients always have the published list, which is what the hand-over None assumes.
type instantClients struct{}

func (instantClients) follow(*world) {}

func (instantClients) lists(w *world) [][]string { return [][]string{w.api.record.Endpoints} }

func (instantClients) credentials(w *world) []credential {
	return []credential{w.api.client.credential}
}

// manualClients are moved by a person, who reads status, rolls the API servers and then acknowledges.
// Meanwhile both lists are in use, and status may move on.
type manualClients struct {
	have, next []string
	// doneAt is when the roll ends, or else when the person looks whether the acknowledgement has counted.
	doneAt time.Duration
	held   credential
}

func (c *manualClients) credentials(*world) []credential { return []credential{c.held} }

// reload is the person's answer to a renewal.
func (c *manualClients) reload(w *world) {
	c.held, w.api.cluster.edit().loaded = w.api.client.credential, true
	w.say("clients load their Secrets")
}

func (c *manualClients) lists(*world) [][]string { return [][]string{c.have, c.next} }

func (c *manualClients) follow(w *world) {
	cluster := &w.api.cluster
	switch {
	case c.held.issuer == 0 && w.api.secret:
		c.held = w.api.client.credential
	case w.api.client.held != 0 && !cluster.loaded && !w.handoverStalled && w.now >= w.api.client.renewed:
		c.reload(w)
	}
	switch {
	case !w.api.secret || len(cluster.announced) == 0:
	case c.have == nil:
		c.have = cluster.announced
	case c.next == nil && !slices.Equal(c.have, cluster.announced):
		c.next, c.doneAt = cluster.announced, w.now+w.dice.upTo(20*time.Second)
	case w.handoverStalled:
	case c.next != nil && w.now >= c.doneAt:
		c.have, c.next = c.next, nil
		c.acknowledge(w)
	case c.next == nil && cluster.handoverPending && !cluster.ack.Set && w.now >= c.doneAt:
		c.acknowledge(w)
	}
}

// acknowledge never lies: it leaves the hash out only if status shows the list that the clients have.
func (c *manualClients) acknowledge(w *world) {
	ack := plan.Ack{Set: true, Value: plan.ListHash(c.have)}
	if slices.Equal(c.have, w.api.cluster.announced) && w.dice.oneIn(2) {
		ack.Value = "true"
	}
	w.api.cluster.edit().ack, c.doneAt = ack, w.now+5*time.Second
	w.say("clients acknowledge", ack.Value, "and have", listOf(c.have))
}
