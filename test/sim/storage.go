package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

type snapshotFlaw int

const (
	intact snapshotFlaw = iota
	// truncated fails its checksum on the way, and unopenable only on the host.
	truncated
	unopenable
)

type snapshot struct {
	name, version string
	revision      int64
	damage        uint32
	flaw          snapshotFlaw
}

// storage is a bucket. Its snapshots are sorted oldest first.
type storage struct {
	snapshots []snapshot
	down      bool
}

const storageDown = "the storage does not answer"

// open returns the latest for an empty name, and the highest revision of any.
func (s *storage) open(name string) (found snapshot, highest int64, failure plan.Transfer) {
	if s.down {
		return found, 0, plan.Transfer{Error: storageDown}
	}
	for _, one := range s.snapshots {
		if highest = max(highest, one.revision); name == "" || name == one.name {
			found = one
		}
	}
	if found.name == "" {
		failure = plan.Transfer{Error: "the storage holds no such snapshot", Final: true}
	}
	return found, highest, failure
}

func (s *storage) flawOf(name string) snapshotFlaw {
	return find(s.snapshots, func(one snapshot) bool { return one.name == name }).flaw
}

func (w *world) takeSnapshot(flaw snapshotFlaw) string {
	via := w.etcdctl()
	if via == nil || w.storage.down {
		return ""
	}
	name := "s" + strconv.Itoa(len(w.storage.snapshots)+1)
	w.storage.snapshots = append(w.storage.snapshots, snapshot{name: name, version: via.host.version, revision: int64(via.log), damage: via.damage, flaw: flaw})
	return name
}

// transfer is the manager's reading of a source, which goes on beside the passes.
type transfer struct {
	plan.Transfer
	key string
	// endsAt is when deliver is called, and then when a failure is forgotten.
	endsAt  time.Duration
	deliver func() plan.Transfer
}

const transferPause = 5 * time.Second

func transferKey(r *plan.Record) string {
	if r.Restore.Name != "" {
		return r.Restore.Token + "/" + r.Restore.Seed
	}
	return r.Token + "/" + r.Seed
}

func (m *manager) failTransfer(known *objects, failure plan.Transfer) {
	m.transfer = transfer{Transfer: failure, key: transferKey(&known.record.Record), endsAt: m.now + transferPause}
}

func (m *manager) collectTransfer() {
	switch t := &m.transfer; {
	case t.key == "" || m.now < t.endsAt:
	case t.Running:
		t.Transfer, t.endsAt = t.deliver(), m.now+transferPause
	default:
		*t = transfer{}
	}
}

func (m *manager) findSnapshot(known *objects, record plan.Record) error {
	found, highest, failure := m.storage.open(record.Restore.Source.Name)
	if failure.Error != "" {
		m.failTransfer(known, failure)
		return nil
	}
	record.Restore.Source = plan.Source{Name: found.name, ID: found.name, Version: found.version, Revision: found.revision}
	record.Restore.After = max(record.Restore.After, highest)
	return m.write(func() error { return m.writeRecord(known, record) })
}

func (m *manager) sendSnapshot(known *objects, step plan.Step) error {
	seed, restore := *known.machine(step.Machine), known.record.Restore
	m.transfer = transfer{Transfer: plan.Transfer{Running: true}, key: transferKey(&known.record.Record), endsAt: m.now + m.dice.upTo(3*time.Second)}
	m.transfer.deliver = func() plan.Transfer {
		found, highest, failure := m.storage.open(restore.Source.ID)
		switch h := m.agentOf(&seed); {
		case failure.Error != "":
			return failure
		case h == nil:
			return plan.Transfer{Error: errNoAgent.Error()}
		case found.flaw == truncated || minorOf(h.version) < minorOf(found.version):
			return plan.Transfer{Error: "the snapshot cannot be used", Final: true}
		default:
			m.prepareData(h, step.Token, found, max(restore.After, highest))
			return plan.Transfer{}
		}
	}
	return nil
}

func (m *manager) rehearse(known *objects, step plan.Step) error {
	for _, name := range step.Machines {
		failure := plan.Transfer{Error: errNoAgent.Error()}
		if h := m.agentOf(known.machine(name)); h != nil {
			err := h.rehearse()
			if err == nil {
				continue
			}
			failure = plan.Transfer{Error: err.Error(), Final: true}
		}
		m.failTransfer(known, failure)
		return nil
	}
	m.oracle.rehearsed = step.Record.Restore.Token
	return m.write(func() error { return m.writeRecord(known, step.Record) })
}

func (m *manager) readTransfer(known *objects) plan.Transfer {
	if m.transfer.key != "" && m.transfer.key != transferKey(&known.record.Record) {
		m.transfer = transfer{}
	}
	t := m.transfer.Transfer
	if t.Error != "" {
		if m.failedKey != m.transfer.key {
			m.failedKey, m.failedAt = m.transfer.key, m.time()
		}
		t.FailingSince = m.failedAt
	}
	return t
}

func (m *manager) readRecovery(known *objects) plan.Recovery {
	r := plan.Recovery{Requests: known.requests, Initial: known.cluster.initial, OldData: known.viewOldData(), OldDataAgain: known.viewOldDataAgain()}
	for _, old := range known.record.Restore.Old {
		if known.record.Restore.Phase == plan.Fencing && !old.Fenced && known.machine(old.Name) == nil && m.api.config(old.Name) != nil {
			r.Standing = append(r.Standing, old.Name)
		}
	}
	return r
}

// reportRestores copies from the record which request runs, and which have ended.
func (m *manager) reportRestores(record *plan.Record) {
	for _, r := range m.api.requests {
		_, over := record.Outcome(r.Name)
		if runs := r.Name == record.Restore.Name; (runs && !r.Begun) || (over && !runs && !r.Settled) {
			live := m.api.editRequest(r.Name)
			live.Begun, live.Settled = runs, !runs
			m.writes++
		}
	}
}

// editRequest returns nil if there is none of that name.
func (o *objects) editRequest(name string) *plan.Request {
	i := slices.IndexFunc(o.requests, func(r plan.Request) bool { return r.Name == name })
	if i < 0 {
		return nil
	}
	o.requests = slices.Clone(o.requests)
	return &o.requests[i]
}

func preUpgradeSnapshotName(known *objects) string {
	return "before-" + known.cluster.spec.Version[:3] + "-" + known.record.ClusterID.String()
}

func (o *objects) viewPreUpgradeSnapshot() plan.RequiredSnapshot {
	if !o.cluster.backup {
		return plan.RequiredSnapshot{}
	}
	if name := preUpgradeSnapshotName(o); name != o.preUpgradeSnapshot.Name {
		return plan.RequiredSnapshot{Name: name}
	}
	return o.preUpgradeSnapshot
}

func (m *manager) takePreUpgradeSnapshot(known *objects) {
	g, name := &m.api.preUpgradeSnapshot, preUpgradeSnapshotName(known)
	*g = plan.RequiredSnapshot{Name: name, Exists: true, Created: m.time()}
	m.mendAfter(m.dice.upTo(5*time.Second), "the snapshot "+name, func() {
		if g.Name != name {
			return
		}
		if g.Done = m.takeSnapshot(intact) != ""; !g.Done {
			g.Failure = "it could not be taken"
		}
	})
}

func (o *objects) viewOldData() plan.RequiredSnapshot {
	return o.viewSaving("before-restore-", o.oldData)
}

func (o *objects) viewOldDataAgain() plan.RequiredSnapshot {
	return o.viewSaving("again-before-restore-", o.oldDataAgain)
}

func (o *objects) viewSaving(prefix string, last plan.RequiredSnapshot) plan.RequiredSnapshot {
	name := prefix + o.record.Restore.Token
	switch {
	case !o.cluster.backup || o.record.Restore.Name == "":
		return plan.RequiredSnapshot{}
	case name != last.Name:
		return plan.RequiredSnapshot{Name: name}
	}
	return last
}

// saveOldData stores nothing that a later restore could take for the latest.
func (m *manager) saveOldData(known *objects) {
	g, name := &m.api.oldData, known.viewOldData().Name
	if known.viewOldData().Exists {
		g, name = &m.api.oldDataAgain, known.viewOldDataAgain().Name
	}
	*g = plan.RequiredSnapshot{Name: name, Exists: true, Created: m.time()}
	m.mendAfter(m.dice.upTo(oneOf(&m.dice, 5*time.Second, 5*time.Second, 5*time.Minute)), "the snapshot "+name, func() {
		if g.Name != name {
			return
		}
		g.Ended = m.time()
		if g.Done = !m.storage.down && slices.ContainsFunc(m.hosts, func(h *host) bool { return h.reachable() && h.up() }); !g.Done {
			g.Failure = "it could not be taken"
		}
	})
}
