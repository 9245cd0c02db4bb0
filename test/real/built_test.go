package real_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/real/engine"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/real/images"
)

// For a plain version the Docker provider asks for the published node image by its digest. For a pre-release it takes
// whichever image has that tag.
const builtVersionSuffix = "-local"

// useBuiltImages starts the private engine, and serves all that would be downloaded.
func (w *workstation) useBuiltImages(t *testing.T) {
	must(t, engine.Start(t.Context(), w.home))
	releases, err := release.Serve(w.tool(""), []netip.Addr{engine.Subnet.Addr().Next()})
	must(t, err)
	t.Cleanup(func() { must(t, releases.Close()) })
	w.env = append(w.env, "DOCKER_HOST="+engine.Host, "GOPROXY=off", "ETCD_RELEASE_URL="+releases.URL(engine.Subnet.Addr().Next()))
	// The node image has the network between Pods built in.
	w.kindConfig, w.installNetwork = "networking: {disableDefaultCNI: true}\n", func(*testing.T, *workload) {}

	builder := images.Builder{Tools: w.tool("")}
	must(t, builder.Common())
	for i, version := range w.kubernetes {
		w.kubernetes[i] = "v" + version + builtVersionSuffix
		must(t, builder.Kubernetes(w.tool("kubernetes-"+version+"/bin"), w.kubernetes[i]))
	}
	w.serveClusterAPI(t, builder)
	w.serveCertManager(t, builder)
}

var imageField = regexp.MustCompile(`(?m)^\s+(?:- )?image: (\S+/\S+)$`)

// serveClusterAPI makes clusterctl repositories from Cluster API's own kustomizations, and the images that they name.
func (w *workstation) serveClusterAPI(t *testing.T, builder images.Builder) {
	core, version := w.module(t, "real", "sigs.k8s.io/cluster-api", "Dir"), w.module(t, "real", "sigs.k8s.io/cluster-api", "Version")
	metadata, err := os.ReadFile(filepath.Join(core, "metadata.yaml"))
	must(t, err)
	for _, p := range []struct{ name, kind, label, source, tool string }{
		{"cluster-api", "CoreProvider", "cluster-api", core + "/core", "capi-core"},
		{"kubeadm", "BootstrapProvider", "bootstrap-kubeadm", core + "/bootstrap/kubeadm", "capi-bootstrap"},
		{"kubeadm", "ControlPlaneProvider", "control-plane-kubeadm", core + "/controlplane/kubeadm", "capi-control-plane"},
		{"docker", "InfrastructureProvider", "infrastructure-docker", w.module(t, "real", "sigs.k8s.io/cluster-api/test", "Dir") + "/infrastructure/docker", "capd"},
	} {
		components := w.run(t, w.tool("kubectl"), "kustomize", p.source+"/config/default")
		image := imageField.FindStringSubmatch(components)
		if image == nil {
			t.Fatalf("The components of %s name no image.", p.label)
		}
		must(t, builder.Program(image[1], p.tool, "/manager"))
		w.append(t, filepath.Join(p.label, version, "metadata.yaml"), string(metadata))
		path := w.append(t, filepath.Join(p.label, version, "components.yaml"), components)
		w.append(t, clusterctlFile, fmt.Sprintf("- {name: %s, type: %s, url: %q}\n", p.name, p.kind, path))
	}
}

// serveCertManager gives clusterctl cert-manager's CRDs and controllers, without its webhook.
func (w *workstation) serveCertManager(t *testing.T, builder images.Builder) {
	const module = "github.com/cert-manager/cert-manager"
	must(t, builder.Program("localhost/cert-manager:latest", "cert-manager", "/cert-manager"))
	files, err := filepath.Glob(filepath.Join(w.module(t, "real", module, "Dir"), "deploy", "crds", "*.yaml"))
	must(t, err)
	version := w.module(t, "real", module, "Version")
	var path string
	for _, file := range append(files, "testdata/cert-manager.yaml") {
		text, err := os.ReadFile(file)
		must(t, err)
		path = w.append(t, filepath.Join("cert-manager", version, "cert-manager.yaml"), "---\n"+string(text))
	}
	w.append(t, clusterctlFile, fmt.Sprintf("cert-manager: {url: %q, version: %s}\n", path, version))
}
