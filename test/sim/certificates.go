package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	day         = 24 * time.Hour
	validity    = 90 * day
	renewBefore = 30 * day
	// secretSpread is how long after a renewal a new control-plane Machine may still get the old certificate.
	secretSpread = 2 * time.Second
)

// cas is a set of CAs, with one bit for each.
type cas uint8

func (c cas) String() string {
	if c == 0 {
		return ""
	}
	return caNames[c]
}

var caNames = func() (names [256]string) {
	for i := range names {
		names[i] = "ca" + plan.ID(i).String()
	}
	return names
}()

// credential is a certificate, and the CAs that its holder accepts. The zero value is none.
type credential struct {
	issuer, trust cas
	expiry        time.Duration
}

func (c credential) endedBy(now time.Duration) bool { return c.issuer != 0 && now > c.expiry }

// authority is the CA's Secret.
type authority struct {
	previous, current, next cas
	// due is true if the spec asks for a newer CA than current. own is true while a person must bring that.
	due, own bool
	agents   agentCAs
}

func (a authority) bundle() cas { return a.previous | a.current | a.next }

func (a authority) rotation() plan.Rotation {
	switch {
	case a.previous != 0:
		return plan.Reissuing
	case a.next != 0:
		return plan.Introducing
	case a.due:
		return plan.RotationDue
	}
	return plan.NoRotation
}

func (a authority) successor() cas { return a.current<<1 | a.current>>7 }

// clientSecrets are the API servers' two Secrets.
type clientSecrets struct {
	credential
	// issuedFor is the bundle at the time of issue. held and renewed are zero unless a client may have an earlier certificate.
	issuedFor     cas
	held, renewed time.Duration
	// holders are the control-plane Machines that it names, once listed. created is its creation time.
	holders []string
	listed  bool
	created time.Duration
}

func (w *world) signMember() credential {
	return credential{issuer: w.api.ca.current, trust: w.api.ca.bundle(), expiry: w.now + validity}
}

func instant(d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return epoch.Add(d)
}

func (m *manager) viewCredentials(known *objects) plan.Credentials {
	ca, client := known.ca, known.client
	k := plan.Credentials{
		Issuer: ca.current.String(), Trust: ca.bundle().String(), CAExpiry: epoch.Add(100 * 365 * day), RenewBefore: renewBefore,
		Rotation: ca.rotation(), OwnCA: ca.own, Acknowledged: known.cluster.loaded, AgentCA: ca.agents.rotation(),
		ClientExpiry: instant(client.expiry), ClientStale: known.secret && client.issuedFor != ca.bundle(),
		HeldExpiry: instant(client.held), Renewed: instant(client.renewed),
	}
	if client.held != 0 && known.cluster.spec.Handover == plan.Automatic {
		k = k.Following(m.clientRollout(known), m.time())
	}
	return k
}

// arrivalTime stands for plan.ArrivalTime, and is short like the other times here.
const arrivalTime = 20 * time.Second

// clientRollout has the control plane's Machines as they are now, because the controller does not cache them.
func (m *manager) clientRollout(known *objects) plan.ClientRollout {
	client := known.client
	r := plan.ClientRollout{
		Renewed: instant(client.renewed), Listed: client.listed, Names: client.holders, Recreated: client.created >= client.renewed,
		ReadAt: m.time(), Replicas: controlPlaneReplicas, After: instant(known.controlPlane.rolloutAfter),
		ArrivalEnds: epoch.Add(client.created + arrivalTime),
	}
	for _, s := range m.api.controlPlane.machines {
		r.Machines = append(r.Machines, plan.ClientMachine{Name: s.name, Created: epoch.Add(s.created)})
	}
	return r
}

func (m *manager) rollControlPlane(known *objects) error {
	r := m.clientRollout(known)
	return m.writeAll(
		func() error {
			if !r.Listed {
				m.api.client.listed, m.api.client.holders = true, r.Holders()
			}
			return nil
		},
		func() error {
			if !r.Asked(m.time()) {
				m.api.controlPlane.rolloutAfter = r.Moment().Sub(epoch)
			}
			return nil
		})
}

// recreateObjects gives them new creation times, as a move or a restore of the management cluster does.
func (w *world) recreateObjects() {
	cp := &w.api.controlPlane
	w.api.client.created, cp.machines = w.now, slices.Clone(cp.machines)
	for i := range cp.machines {
		cp.machines[i].created = w.now
	}
}

func (m *manager) issueClientSecret(known *objects, by plan.Signer) error {
	ca, api := known.ca, m.api
	signer, issuedFor := ca.current, ca.bundle()
	switch by {
	case plan.NextCA:
		signer = ca.next
	case plan.OutgoingCA:
		issuedFor = 0
	}
	return m.writeAll(
		func() error {
			api.client.trust = ca.bundle()
			return nil
		},
		func() error {
			c := &api.client
			if c.issuer, c.issuedFor = signer, issuedFor; api.secret {
				c.held, c.renewed, c.listed, c.holders = cmp.Or(c.held, c.expiry), m.now+secretSpread, false, nil
			}
			api.secret, c.expiry = true, m.now+validity
			return nil
		})
}

func (a *authority) advance() {
	switch a.rotation() {
	case plan.RotationDue:
		a.next = a.successor()
	case plan.Introducing:
		a.previous, a.current, a.next, a.due = a.current, a.next, 0, false
	default:
		a.previous = 0
	}
}

func (m *manager) renewCertificates(h *host) error {
	signed := m.signMember()
	h.issuer, h.expiry = signed.issuer, signed.expiry
	return nil
}

func (m *manager) switchTrust(known *objects, h *host) error {
	switch {
	case h.trust == known.ca.bundle():
		return nil
	case h.fenced():
		return errFenced
	}
	m.oracle.restarting(h)
	h.trust = known.ca.bundle()
	m.relaunch(h, h.settings())
	return nil
}

func (w *world) askForRotation() string {
	ca := &w.api.ca
	if ca.due, ca.own = true, w.dice.oneIn(6); ca.own {
		return "of a CA that a person brought"
	}
	return "of a generated CA"
}

// switchManagerOff lasts until the certificates are due, or have ended.
func (w *world) switchManagerOff() string {
	pause := oneOf(&w.dice, validity-renewBefore, validity-renewBefore/4, validity+day)
	w.manager.crash()
	w.advance(pause)
	return "for " + pause.String()
}
