package view

import (
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func (c *Credentials) judge(now time.Time) plan.Credentials {
	client := &c.Client
	k := plan.Credentials{
		Issuer: c.Issuer, Trust: c.Trust, CAExpiry: c.CAExpiry, RenewBefore: c.RenewBefore, Acknowledged: c.Acknowledged,
		Rotation: c.EtcdCA.Rotation(now), NextFault: c.EtcdCA.NextFault, OwnCA: c.Brought && !c.Generate,
		AgentCA:      c.AgentCA.Rotation(now),
		ClientExpiry: client.Expiry, HeldExpiry: client.HeldExpiry, Renewed: client.Renewed,
	}
	k.ClientStale = client.Exists && k.Stale(client.ClientIssue)
	if !k.HeldExpiry.IsZero() && client.Rollout != nil {
		k = k.Following(*client.Rollout, now)
	}
	return k
}
