package credentials

import (
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
)

// SignMember certifies a host's keys for a name and addresses of our choosing.
func (k *Keyring) SignMember(m *clusterv1.Machine, keys agent.PublicKeys) (agent.Certificates, error) {
	hosts := []string{k.objects.RecordedAddress(m)}
	for _, endpoint := range inventory.AliasesOf(m) {
		hosts = append(hosts, inventory.HostOf(endpoint))
	}
	a := k.cas.etcd
	signed, err := a.SignMember(m.Name, hosts, pki.MemberKeys(keys), k.validity())
	return agent.Certificates{
		CA: a.bundle(), Issuer: string(a.Certificate()),
		Server: string(signed.Server), Peer: string(signed.Peer), PeerClient: string(signed.PeerClient), Client: string(signed.Client),
	}, err
}

// MemberTrust is the CAs that members are to trust, in PEM.
func (k *Keyring) MemberTrust() string { return k.cas.etcd.bundle() }

func (k *Keyring) validity() pki.Validity {
	validity, _ := k.objects.Lifetimes(k.maxValidity)
	return pki.Validity{From: time.Now(), For: validity}
}
