package plane

import (
	"context"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
)

// StartKubeadm adds stock KubeadmControlPlane and its bootstrap provider, with their webhooks.
// The plane's scheme must have their kinds. The garbage collector notices those within 30 s.
func (p *Plane) StartKubeadm(ctx context.Context) error {
	source, err := p.clusterAPISource()
	if err != nil {
		return err
	}
	kubeadm := func(name, folder string, firstPort uint16) Provider {
		return Provider{
			Name: name, Program: p.clusterAPIProgram("capi-" + name), FirstPort: firstPort,
			Config:   filepath.Join(source, folder, "kubeadm", "config"),
			Contract: labels.Set{"cluster.x-k8s.io/v1beta2": "v1beta2"},
			Flags:    []string{"--feature-gates=ClusterTopology=true", "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields"},
		}
	}
	bootstrap, controlPlane := kubeadm("bootstrap", "bootstrap", 13000), kubeadm("control-plane", "controlplane", 14000)
	for _, step := range []func(context.Context, Provider) error{p.installProvider, p.runProvider} {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return step(ctx, bootstrap) })
		group.Go(func() error { return step(ctx, controlPlane) })
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// APIServerProgram is the path of the kube-apiserver that the plane runs.
func (p *Plane) APIServerProgram() string { return p.kubernetes("kube-apiserver") }
