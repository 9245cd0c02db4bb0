package plane

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

// definitions is what the API server must know before any controller starts.
type definitions []client.Object

// clusterAPIVariable names a module under hack/ that pins another Cluster API than the provider's own go.mod.
// Its programs are in the folder of that name among the tools.
const clusterAPIVariable = "LAB_CLUSTER_API"

// clusterAPISource is the folder of Cluster API's module.
func (p *Plane) clusterAPISource() (string, error) {
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/cluster-api")
	if module := os.Getenv(clusterAPIVariable); module != "" {
		list.Dir = filepath.Join(p.opts.Tools, "..", "..", "hack", module)
	}
	dir, err := proc.Output(list)
	return strings.TrimSpace(dir), err
}

func (p *Plane) clusterAPIProgram(name string) string {
	return filepath.Join(p.opts.Tools, os.Getenv(clusterAPIVariable), name)
}

func (p *Plane) readDefinitions() (definitions, error) {
	source, err := p.clusterAPISource()
	if err != nil {
		return nil, err
	}
	config := filepath.Join(source, "core", "config")
	if _, err := os.Stat(config); err != nil {
		config = filepath.Join(source, "config") // before v1.14
	}
	patterns := []string{
		filepath.Join(config, "crd", "bases", "*.yaml"),
		filepath.Join(config, "webhook", "manifests.yaml"),
		filepath.Join(config, "rbac", "role.yaml"),
		filepath.Join(config, "rbac", "aggregated_role.yaml"),
	}
	for _, dir := range p.opts.CRDs {
		patterns = append(patterns, filepath.Join(dir, "*.yaml"))
	}
	return ReadManifests(p.opts.Scheme, patterns...)
}

// install creates the definitions with the changes that Cluster API's kustomization and clusterctl would make.
func (p *Plane) install(ctx context.Context, objects definitions, webhook string) error {
	point := func(config *admissionv1.WebhookClientConfig) {
		*config = admissionv1.WebhookClientConfig{URL: new("https://" + webhook + *config.Service.Path), CABundle: p.certificate}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, object := range objects {
		switch o := object.(type) {
		case *apiextensionsv1.CustomResourceDefinition:
			group.Go(func() error { return p.installCRD(ctx, o, webhook) })
			continue
		case *admissionv1.MutatingWebhookConfiguration:
			for i := range o.Webhooks {
				point(&o.Webhooks[i].ClientConfig)
			}
		case *admissionv1.ValidatingWebhookConfiguration:
			for i := range o.Webhooks {
				point(&o.Webhooks[i].ClientConfig)
			}
		}
		object.SetName("capi-" + object.GetName())
		group.Go(func() error { return errors.Wrapf(p.Client.Create(ctx, object), "creating %s", object.GetName()) })
	}
	return group.Wait()
}

func (p *Plane) installCRD(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition, webhook string) error {
	// Only Cluster API's own kinds have several versions.
	if len(crd.Spec.Versions) > 1 {
		crd.Labels = labels.Merge(crd.Labels, labels.Set{"clusterctl.cluster.x-k8s.io": "", "cluster.x-k8s.io/provider": "cluster-api"})
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
			Strategy: apiextensionsv1.WebhookConverter,
			Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: new("https://" + webhook + "/convert"), CABundle: p.certificate},
			},
		}
	}
	if err := p.Client.Create(ctx, crd); err != nil {
		return errors.Wrapf(err, "creating %s", crd.Name)
	}
	kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		_, err := p.Client.RESTMapper().RESTMapping(kind, crd.Spec.Versions[len(crd.Spec.Versions)-1].Name)
		return err == nil, nil
	})
	return errors.Wrapf(err, "waiting until %s is served", crd.Name)
}

func (p *Plane) startClusterAPI(ctx context.Context, webhook string) error {
	identity, err := p.ServiceAccount(ctx, "capi-system", "capi-manager", "capi-manager-role", "capi-aggregated-manager-role")
	if err != nil {
		return err
	}
	_, port, err := net.SplitHostPort(webhook)
	if err != nil {
		return errors.WithStack(err)
	}
	health := p.FreeAddress()
	cmd := exec.Command(p.clusterAPIProgram("capi-core"),
		"--feature-gates=ClusterTopology=true", "--webhook-port="+port, "--webhook-cert-dir="+p.scratch,
		"--health-addr="+health, "--diagnostics-address=0",
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields")
	cmd.Env = []string{"KUBECONFIG=" + identity.Kubeconfig}
	core, err := p.Run("cluster-api", cmd)
	if err != nil {
		return err
	}
	return AwaitReady(ctx, core, health)
}
