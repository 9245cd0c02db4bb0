package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const revisionBump = 1_000_000_000

var (
	errNotPrepared = errors.New("no data is prepared under that token")
	errNotFenced   = errors.New("the host is not fenced under that token")
	errOtherToken  = errors.New("the token is that of an earlier cluster or restore")
	errNoData      = errors.New("the host has no data")
	errHasQuorum   = errors.New("its member serves with a quorum")
)

// recovery is what an agent keeps for restores.
type recovery struct {
	fence string
	// pastTokens are those of the fences that this one has superseded.
	pastTokens []string
	lifted     bool
	measuredAt time.Duration
	prepared   prepared
}

// prepared is the data of a new cluster, beside the host's own.
type prepared struct {
	token   string
	source  snapshot
	first   int64
	readyAt time.Duration
	started bool
}

func (h *host) fenced() bool { return h.fence != "" && !h.lifted }

func (h *host) viewFence(now time.Duration) plan.Fence {
	f := plan.Fence{Token: h.fence, Lifted: h.lifted, Measuring: now < h.measuredAt}
	if h.fenced() && h.member != nil && !f.Measuring {
		f.Revision = int64(h.member.log)
	}
	return f
}

func (p *prepared) job(now time.Duration) plan.Job {
	switch {
	case p.token == "" || now < p.readyAt:
		return plan.Job{For: p.token}
	case p.source.flaw == unopenable:
		return plan.Job{For: p.token, Error: "etcdutl: invalid database"}
	}
	return plan.Job{For: p.token, Done: true, Revision: p.source.revision, FirstRevision: p.first}
}

func (m *manager) fenceHost(known *objects, h *host, token string) error {
	if slices.Contains(h.pastTokens, token) {
		return errOtherToken
	}
	if h.fence != token {
		m.oracle.fencing(known, h)
		if h.fence != "" {
			h.pastTokens = append(h.pastTokens, h.fence)
		}
		h.fence, h.lifted, h.measuredAt = token, false, m.now+m.dice.upTo(time.Second)
		h.process, h.missedAt = stopped, 0
	}
	return nil
}

func (h *host) rehearse() error {
	switch {
	case h.member == nil:
		return errNoData
	case !h.member.Learner && h.member.works():
		return errHasQuorum
	}
	return nil
}

// prepareData does nothing for the token that the host's member was started under.
func (w *world) prepareData(h *host, token string, source snapshot, after int64) {
	if h.prepared.token == token && h.prepared.started {
		return
	}
	h.prepared = prepared{token: token, source: source, first: max(source.revision, after) + revisionBump, readyAt: w.now + w.dice.upTo(3*time.Second)}
}

func (m *manager) restoreOwnData(known *objects, h *host, token string) error {
	switch {
	case !h.fenced() || h.fence != token:
		return errNotFenced
	case h.member == nil:
		return errNoData
	}
	m.prepareData(h, token, snapshot{revision: int64(h.member.log), damage: h.member.damage, version: h.version}, known.record.Restore.After)
	return nil
}

func (m *manager) startRestored(known *objects, h *host, token string) error {
	p := &h.prepared
	switch {
	case p.token != token || !p.job(m.now).Done:
		return errNotPrepared
	case p.started:
		return nil
	case (h.member != nil || h.fenced()) && h.fence != token:
		return errNotFenced
	}
	m.dropData(h)
	p.started, h.lifted, h.lost, h.credential = true, h.fence != "", false, m.signMember()
	if e := m.found(h); e != nil {
		h.member.log, h.member.damage, e.restored = uint64(p.first), p.source.damage, true
		m.oracle.restoring(known, h)
		m.restart(h)
	}
	return nil
}

func (m *manager) resetHost(h *host, token string) error {
	if h.fence != token {
		return errNotFenced
	}
	if !h.lifted {
		m.oracle.destroying(h)
		m.dropData(h)
		h.lifted, h.lost, h.agent, h.credential = true, false, min(h.agent, installed), credential{}
	}
	return nil
}

// listenForOldHosts has the agents that answer connect to the silent hosts.
func (m *manager) listenForOldHosts(known *objects) {
	m.heard = nil
	if !(plan.Recovery{Requests: known.requests}).FenceOverdue(known.record.Restore, m.time()) {
		return
	}
	m.heard = map[string]string{}
	for _, old := range known.record.Restore.Old {
		silent := find(m.hosts, func(h *host) bool { return h.name == old.Name })
		for _, listener := range known.machines {
			if h := m.agentOf(listener); h != nil && !m.agents[old.Name].Agent && m.heard[old.Name] == "" {
				if m.heard[old.Name] = ""; silent.up() && connects(h, silent) {
					m.heard[old.Name] = listener.Name
				}
			}
		}
	}
}
