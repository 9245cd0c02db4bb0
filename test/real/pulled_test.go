package real_test

import (
	"os"
	"strings"
	"testing"
)

// usePulledImages leaves all to the user's engine, and to the downloads of kind, clusterctl and the hosts.
func (w *workstation) usePulledImages() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name == "DOCKER_HOST" || name == "GITHUB_TOKEN" {
			w.env = append(w.env, variable)
		}
	}
	for i, version := range w.kubernetes {
		w.kubernetes[i] = "v" + version
	}
	// The node image has kind's network plugin, and a manifest for it with one blank.
	w.installNetwork = func(t *testing.T, c *workload) {
		manifest := w.run(t, "docker", "exec", c.management.node(), "cat", "/kind/manifests/default-cni.yaml")
		c.api.apply(t, strings.ReplaceAll(manifest, "{{ .PodSubnet }}", "192.168.0.0/16"))
	}
}
