package controllers

import (
	"crypto/sha256"
	"crypto/tls"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// The controller's own client certificates exist only in memory. They outlast their use by far,
// so that a host whose clock runs ahead still accepts them.
const (
	ownCertificateLife = 7 * 24 * time.Hour
	ownCertificateUse  = 24 * time.Hour
)

// links are the connections to one cluster's hosts, and the credentials that they use.
type links struct {
	network Network
	// source is the data of the two CA Secrets that the credentials came from.
	source  [sha256.Size]byte
	renewAt time.Time

	ca      authority
	etcdTLS *tls.Config
	agentAuthority

	hearing hearing
	sealing sealing

	mu      sync.Mutex
	seals   map[string]plan.Seal
	members map[string]*memberLink
	agents  map[agent.Target]*agentLink
}

type memberLink struct {
	Member
	lookout[etcd.Probe]
	used bool
}

type agentLink struct {
	Agent
	lookout[hostAnswer]
	used bool
	// reached is when the host last reached each of its peers.
	reached map[string]time.Time
}

// connect loads the CAs if they have changed. It returns why they cannot be used, if so.
func (p *pass) connect() plan.Notice {
	now, s := time.Now(), p.secrets
	if l := p.memory.links; l != nil && s.ca != nil && s.agentCA != nil && l.source == s.source() && now.Before(l.renewAt) {
		return plan.Notice{}
	}
	p.memory.links.close()
	p.memory.links = nil

	ca, fault := loadAuthority(s.ca, caName(p.clusterName), p.record.fingerprint(caKey), now)
	if fault.IsSet() {
		return p.doubtRecord(fault, now)
	}
	agentCA, fault := loadAgentAuthority(s.agentCA, bootstrap.AgentCASecretName(p.clusterName), p.record.fingerprint(agentCAKey), now)
	if fault.IsSet() {
		return p.doubtRecord(fault, now)
	}
	renewAt := now.Add(ownCertificateUse)
	if ca.NotAfter().Before(renewAt) {
		renewAt = ca.NotAfter()
	}
	p.memory.links = &links{
		network: p.Network, source: s.source(), renewAt: renewAt, ca: ca, etcdTLS: ca.tlsConfig(), agentAuthority: agentCA,
		members: map[string]*memberLink{}, agents: map[agent.Target]*agentLink{},
	}
	return plan.Notice{}
}

// source leaves out the annotations, so that a change of the ledger costs no connection.
func (s secrets) source() (sum [sha256.Size]byte) {
	digest := sha256.New()
	for _, secret := range []*corev1.Secret{s.ca, s.agentCA} {
		for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, nextCertKey, nextKeyKey, previousCertKey, previousKeyKey} {
			digest.Write(secret.Data[key])
			digest.Write([]byte{0})
		}
	}
	return [sha256.Size]byte(digest.Sum(sum[:0]))
}

func (l *links) setSeals(seals map[string]plan.Seal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seals = seals
}

// dial returns a connection of the caller's own, with the CA that the host has.
func (l *links) dial(target agent.Target) Agent {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dialLocked(target)
}

func (l *links) dialLocked(target agent.Target) Agent {
	if l.seals[target.Name] == plan.SealRetiring {
		return l.network.Agent(l.previous, target)
	}
	return l.network.Agent(l.credentials, target)
}

func (l *links) member(clientURL string) *memberLink {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.members[clientURL] == nil {
		l.members[clientURL] = &memberLink{Member: l.network.Member(clientURL, l.etcdTLS)}
	}
	l.members[clientURL].used = true
	return l.members[clientURL]
}

func (l *links) agent(target agent.Target) *agentLink {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.agents[target] == nil {
		l.agents[target] = &agentLink{Agent: l.dialLocked(target), reached: map[string]time.Time{}}
	}
	l.agents[target].used = true
	return l.agents[target]
}

// prune closes the links that were not used since it was last called.
func (l *links) prune() {
	maps.DeleteFunc(l.members, func(_ string, link *memberLink) bool { return retire(&link.used, link.Close) })
	maps.DeleteFunc(l.agents, func(_ agent.Target, link *agentLink) bool { return retire(&link.used, link.Close) })
}

func retire(used *bool, closeLink func()) bool {
	idle := !*used
	if *used = false; idle {
		closeLink()
	}
	return idle
}

func (l *links) close() {
	if l != nil {
		l.prune()
		l.prune()
	}
}
