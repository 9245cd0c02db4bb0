package kubeadm

import (
	"os"
	"time"

	"github.com/pkg/errors"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

// EtcdCredentials describe the files with which an API server signs in to etcd.
type EtcdCredentials struct {
	// CertificateEnd is when its client certificate ends.
	CertificateEnd time.Time
	// TrustedCAs is how many certificates its CA file holds.
	TrustedCAs int
}

func (n *node) noteCredentials(system host.System, etcd externalEtcd) error {
	own, err := cert.CertsFromFile(system.Path(etcd.CertFile))
	if err != nil {
		return errors.WithStack(err)
	}
	trusted, err := cert.CertsFromFile(system.Path(etcd.CAFile))
	if err != nil {
		return errors.WithStack(err)
	}
	n.system.Store(&system)
	n.credentials.Store(&EtcdCredentials{CertificateEnd: own[0].NotAfter, TrustedCAs: len(trusted)})
	return nil
}

// WriteFile replaces a file on the host of a control-plane Machine, as a person would who has signed in to it.
func (f *Fleet) WriteFile(cluster client.ObjectKey, machine, path string, data []byte) error {
	for _, n := range f.nodesOf(cluster) {
		if system := n.system.Load(); n.machine.Name == machine && system != nil {
			return errors.WithStack(os.WriteFile(system.Path(path), data, 0o600))
		}
	}
	return errors.Errorf("%s has never started an API server", machine)
}
