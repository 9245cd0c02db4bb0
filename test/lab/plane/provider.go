package plane

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Provider is a stock provider of Cluster API, which runs with its webhooks and under its own RBAC.
type Provider struct {
	// Name, after "capi-", names its log, its service account and its cluster-wide objects.
	Name    string
	Program string
	// Config is the folder with its CRDs, webhooks and role, in kubebuilder's layout.
	Config string
	// Contract is the label that its kustomization puts on the CRDs.
	Contract labels.Set
	// FirstPort and the number of the plane's range add up to its webhook server's port.
	FirstPort  uint16
	Flags, Env []string
}

// StartProvider adds a provider. The garbage collector notices its kinds within 30 s.
func (p *Plane) StartProvider(ctx context.Context, provider Provider) error {
	if err := p.installProvider(ctx, provider); err != nil {
		return err
	}
	return p.runProvider(ctx, provider)
}

func (p *Plane) webhookPort(provider Provider) uint16 {
	return provider.FirstPort + uint16(p.block.Number)
}

func (p *Plane) installProvider(ctx context.Context, provider Provider) error {
	objects, err := ReadManifests(p.opts.Scheme, filepath.Join(provider.Config, "crd", "bases", "*.yaml"),
		filepath.Join(provider.Config, "webhook", "manifests.yaml"), filepath.Join(provider.Config, "rbac", "role.yaml"))
	if err != nil {
		return err
	}
	for _, object := range objects {
		if crd, ok := object.(*apiextensionsv1.CustomResourceDefinition); ok {
			crd.Labels = labels.Merge(crd.Labels, provider.Contract)
		} else {
			object.SetName(provider.Name + "-" + object.GetName())
		}
	}
	return p.install(ctx, objects, p.block.AddrPort(p.webhookPort(provider)))
}

func (p *Plane) runProvider(ctx context.Context, provider Provider) error {
	name := "capi-" + provider.Name
	identity, err := p.ServiceAccount(ctx, name+"-system", name, name+"-manager-role")
	if err != nil {
		return err
	}
	health := p.FreeAddress()
	cmd := exec.Command(provider.Program,
		fmt.Sprint("--webhook-port=", p.webhookPort(provider)), "--webhook-cert-dir="+p.scratch, "--health-addr="+health, "--diagnostics-address=0")
	cmd.Args = append(cmd.Args, provider.Flags...)
	cmd.Env = append([]string{"KUBECONFIG=" + identity.Kubeconfig}, provider.Env...)
	process, err := p.Run(name, cmd)
	if err != nil {
		return err
	}
	return AwaitReady(ctx, process, health)
}
