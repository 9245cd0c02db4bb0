package aws_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plane"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

const (
	providerModule    = "sigs.k8s.io/cluster-api-provider-aws/v2"
	kubernetesVersion = "v1.36.3"
	managementCIDR    = "192.0.2.0/24"
	// vpcCIDR is on loopback, because the manager dials the addresses that moto hands out. No lab claims this range.
	vpcCIDR = "127.50.0.0/16"
)

// management is a lab with KubeadmControlPlane, the AWS provider and our manager, and the account that they work in.
type management struct {
	*lab.Lab
	account *account
	home    string
}

func startManagement(t *testing.T) *management {
	t.Helper()
	replaceResolver(t)
	l, err := lab.Start(bounded(t))
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			l.Keep()
		}
		must(t, l.Close())
	})
	m := &management{Lab: l, account: startAccount(t, l), home: t.TempDir()}
	must(t, l.StartKubeadm(bounded(t)))

	module := output(t, exec.Command("go", "-C", filepath.Join(l.Checkout, "hack", "aws-provider"), "list", "-m", "-f", "{{.Dir}}", providerModule))
	var endpoints []string
	for _, service := range []string{"ec2", "eks", "elasticloadbalancing", "events", "s3", "secretsmanager", "sqs", "ssm", "sts", "tagging"} {
		endpoints = append(endpoints, service+"="+m.account.url)
	}
	must(t, l.StartProvider(bounded(t), plane.Provider{
		Name: "aws", Program: filepath.Join(l.Tools(), "capi-aws"), FirstPort: 15000,
		Config:   filepath.Join(strings.TrimSpace(module), "config"),
		Contract: labels.Set{"cluster.x-k8s.io/v1beta1": "v1beta1_v1beta2"},
		// The provider's Deployment turns that feature off too.
		Flags: []string{"--feature-gates=MachinePool=false", "--service-endpoints=" + region + ":" + strings.Join(endpoints, ",")},
		Env: []string{
			"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=" + credentials.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + credentials.SecretAccessKey,
			"AWS_ENDPOINT_URL=" + m.account.url, // for IAM and Auto Scaling, which the flag does not cover
		},
	}))
	_, err = l.StartManager(bounded(t))
	must(t, err)
	return m
}

// replaceResolver gives the sandbox a hosts file that the test may write, and no name server but its own loopback.
func replaceResolver(t *testing.T) {
	t.Helper()
	for name, text := range map[string]string{"hosts": "127.0.0.1 localhost\n", "resolv.conf": "nameserver 127.0.0.1\n"} {
		file := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(file, []byte(text), 0o644))
		// resolv.conf may be a link into /run, which is empty in the sandbox. Loopback is the default then.
		if err := syscall.Mount(file, "/etc/"+name, "", syscall.MS_BIND, ""); name == "hosts" || !os.IsNotExist(err) {
			must(t, err)
		}
	}
}

// generate returns the aws flavor for a cluster in a new namespace, with one addition: no rules for a network plugin.
// The provider's default ones include IP-in-IP, which has no ports, and moto fails on a rule without ports.
func (m *management) generate(t *testing.T, name string) (*lab.Cluster, string) {
	t.Helper()
	namespace, err := m.CreateNamespace(t.Context(), name)
	must(t, err)
	cmd := m.command("clusterctl", "generate", "cluster", name, "--target-namespace", namespace, "--kubernetes-version", kubernetesVersion,
		"--from", filepath.Join(m.Checkout, "templates", "cluster-template-aws.yaml"))
	cmd.Env = append(cmd.Env, "AWS_REGION="+region, "AWS_SSH_KEY_NAME="+sshKey, "MANAGEMENT_CLUSTER_CIDR="+managementCIDR,
		"AWS_VPC_CIDR="+vpcCIDR, "AWS_CONTROL_PLANE_MACHINE_TYPE=t3.large", "AWS_NODE_MACHINE_TYPE=t3.large")
	manifest := insertBefore(t, output(t, cmd), "    additionalNodeIngressRules:", "    cni: {cniIngressRules: []}")
	return &lab.Cluster{Lab: m.Lab, Namespace: namespace, Name: name, EtcdName: name + "-etcd"}, manifest
}

// insertBefore adds a line before one that the manifest has exactly once.
func insertBefore(t *testing.T, manifest, existing, added string) string {
	t.Helper()
	existing = "\n" + existing + "\n"
	NewWithT(t).Expect(strings.Count(manifest, existing)).To(Equal(1), "how often the flavor has %q", existing)
	return strings.Replace(manifest, existing, "\n"+added+existing, 1)
}

// create applies a manifest, and makes the name of its load balancer resolve, which the provider waits for.
func (m *management) create(t *testing.T, c *lab.Cluster, manifest string) (balancer loadBalancer) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Dump())
		}
	})
	output(t, m.applyCommand(manifest))
	NewWithT(t).Eventually(func(g Gomega) {
		cluster := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2", "kind": "AWSCluster"}}
		g.Expect(m.Client.Get(t.Context(), c.Key(c.Name), cluster)).To(Succeed())
		vpc, _, _ := unstructured.NestedString(cluster.Object, "spec", "network", "vpc", "id")
		conditions, _, _ := unstructured.NestedSlice(cluster.Object, "status", "conditions")
		g.Expect(m.account.loadBalancers(t.Context())).To(ContainElement(HaveField("VPC", vpc), &balancer), "the AWSCluster has no load balancer: %v", conditions)
	}).Should(Succeed())
	hosts, err := os.OpenFile("/etc/hosts", os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = fmt.Fprintln(hosts, "127.0.0.1", balancer.DNSName)
	must(t, err)
	must(t, hosts.Close())
	must(t, m.account.addSpareListener(t.Context(), balancer))
	return balancer
}

func (m *management) applyCommand(manifest string) *exec.Cmd {
	cmd := m.command("kubectl", "apply", "--server-side", "--validate=strict", "-f", "-")
	cmd.Stdin = strings.NewReader(manifest)
	return cmd
}

func (m *management) command(tool string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(m.Tools(), tool), args...)
	cmd.Env = []string{"HOME=" + m.home, "KUBECONFIG=" + m.Admin.Kubeconfig, "CLUSTERCTL_DISABLE_VERSIONCHECK=true"}
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := proc.Output(cmd)
	must(t, err)
	return text
}
