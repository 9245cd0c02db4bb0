package plane

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kubeadmProvider is one of the two providers that come with Cluster API.
type kubeadmProvider struct {
	// name is that of its program, less "capi-", and folder is its place in Cluster API's module.
	name, folder string
	// firstPort and the number of the plane's range add up to its webhook server's port.
	firstPort uint16
}

// StartKubeadm adds stock KubeadmControlPlane and its bootstrap provider, with their webhooks.
// The plane's scheme must have their kinds. The garbage collector notices those within 30 s.
func (p *Plane) StartKubeadm(ctx context.Context) error {
	bootstrap := kubeadmProvider{name: "bootstrap", folder: "bootstrap", firstPort: 13000}
	controlPlane := kubeadmProvider{name: "control-plane", folder: "controlplane", firstPort: 14000}
	for _, step := range []func(context.Context, kubeadmProvider) error{p.installKubeadm, p.runKubeadm} {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return step(ctx, bootstrap) })
		group.Go(func() error { return step(ctx, controlPlane) })
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plane) webhookPort(provider kubeadmProvider) uint16 {
	return provider.firstPort + uint16(p.block.Number)
}

func (p *Plane) installKubeadm(ctx context.Context, provider kubeadmProvider) error {
	source, err := p.clusterAPISource()
	if err != nil {
		return err
	}
	config := filepath.Join(source, provider.folder, "kubeadm", "config")
	objects, err := ReadManifests(p.opts.Scheme, filepath.Join(config, "crd", "bases", "*.yaml"),
		filepath.Join(config, "webhook", "manifests.yaml"), filepath.Join(config, "rbac", "role.yaml"))
	if err != nil {
		return err
	}
	for _, object := range objects {
		if crd, ok := object.(*apiextensionsv1.CustomResourceDefinition); ok {
			metav1.SetMetaDataLabel(&crd.ObjectMeta, "cluster.x-k8s.io/v1beta2", "v1beta2")
		} else {
			object.SetName(provider.name + "-" + object.GetName())
		}
	}
	return p.install(ctx, objects, p.block.AddrPort(p.webhookPort(provider)))
}

func (p *Plane) runKubeadm(ctx context.Context, provider kubeadmProvider) error {
	program := "capi-" + provider.name
	identity, err := p.ServiceAccount(ctx, program+"-system", program, program+"-manager-role")
	if err != nil {
		return err
	}
	health := p.FreeAddress()
	cmd := exec.Command(p.clusterAPIProgram(program),
		"--feature-gates=ClusterTopology=true", fmt.Sprint("--webhook-port=", p.webhookPort(provider)), "--webhook-cert-dir="+p.scratch,
		"--health-addr="+health, "--diagnostics-address=0",
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields")
	cmd.Env = []string{"KUBECONFIG=" + identity.Kubeconfig}
	process, err := p.Run(program, cmd)
	if err != nil {
		return err
	}
	return AwaitReady(ctx, process, health)
}

// APIServerProgram is the path of the kube-apiserver that the plane runs.
func (p *Plane) APIServerProgram() string { return p.kubernetes("kube-apiserver") }
