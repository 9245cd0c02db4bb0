package controlplane

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/gomega"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/forecast"
)

// forecastRollouts is how often kubectl etcd plan expects the control plane to roll when every etcd Machine is replaced.
func (c cluster) forecastRollouts(maxSurge int) int {
	c.t.Helper()
	cmd := exec.CommandContext(c.bounded(), filepath.Join(c.Lab.Checkout, "bin", "kubectl-etcd"),
		"plan", c.EtcdName, "-f", "-", "-o", "json", "-n", c.Namespace, "--kubeconfig", c.Lab.Admin.Kubeconfig)
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`
apiVersion: %s
kind: EtcdadmCluster
metadata: {name: %s}
spec: {rollout: {maxSurge: %d}, etcdadmConfigSpec: {extraArgs: {log-level: warn}}}`, etcdv1.GroupVersion, c.EtcdName, maxSurge))
	output, err := cmd.CombinedOutput()
	c.Expect(err).NotTo(HaveOccurred(), "%s", output)
	var predicted forecast.Forecast
	c.must(json.Unmarshal(output, &predicted))
	return predicted.ControlPlaneRollouts
}
