package controlplane

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

const (
	rsaOnlySuite = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"

	oldConditions = `[
		{"type": "Ready", "status": "True", "lastTransitionTime": "2024-01-01T00:00:00Z"},
		{"type": "EtcdMachinesSpecUpToDate", "status": "False", "severity": "Warning", "reason": "Old", "lastTransitionTime": "2024-01-01T00:00:00Z"}]`

	oldUserData = `#cloud-config
write_files:
- path: /etc/systemd/system/etcd.service
  content: |
    [Service]
    Type=notify
    Restart=on-failure
    TimeoutStartSec=0
    EnvironmentFile=/etc/etcd/etcd.env
    ExecStart=/usr/bin/etcd
    [Install]
    WantedBy=multi-user.target
`
	// oldEnvironment takes the host's name, its address, the initial cluster and the cipher suites.
	oldEnvironment = `ETCD_NAME=%[1]s
ETCD_DATA_DIR=/var/lib/etcd
ETCD_INITIAL_CLUSTER=%[3]s
ETCD_LISTEN_CLIENT_URLS=https://%[2]s:2379,https://127.0.0.1:2379
ETCD_ADVERTISE_CLIENT_URLS=https://%[2]s:2379
ETCD_LISTEN_PEER_URLS=https://%[2]s:2380
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://%[2]s:2380
ETCD_CIPHER_SUITES=%[4]s
ETCD_CLIENT_CERT_AUTH=true
ETCD_TRUSTED_CA_FILE=/etc/etcd/pki/ca.crt
ETCD_CERT_FILE=/etc/etcd/pki/server.crt
ETCD_KEY_FILE=/etc/etcd/pki/server.key
ETCD_PEER_CLIENT_CERT_AUTH=true
ETCD_PEER_TRUSTED_CA_FILE=/etc/etcd/pki/ca.crt
ETCD_PEER_CERT_FILE=/etc/etcd/pki/peer.crt
ETCD_PEER_KEY_FILE=/etc/etcd/pki/peer.key
`
)

// asPredecessorsUser writes the spec with the fields that the predecessor has, and no others.
func asPredecessorsUser(etcd *etcdv1.EtcdadmCluster) {
	etcd.Spec.ClusterName = ""
	config := &etcd.Spec.EtcdadmConfigSpec
	config.Format, config.EtcdadmBuiltin, config.CipherSuites = "cloud-config", true, rsaOnlySuite
	config.CloudInitConfig.EtcdReleaseSHA256, config.CloudInitConfig.InstallDir = "", "/usr/bin"
}

// buildInherited makes by hand what the predecessor leaves behind: three members that run, under a control plane.
func (c cluster) buildInherited(ca credential) {
	c.t.Helper()
	o := c.drafted
	c.create(o.LabCluster, o.Cluster, o.Template, o.controlPlaneHosts)
	o.Etcd.Finalizers = []string{"etcdcluster.cluster.x-k8s.io"}
	o.Etcd.OwnerReferences = []metav1.OwnerReference{{APIVersion: "cluster.x-k8s.io/v1beta1", Kind: "Cluster", Name: c.Name, UID: o.Cluster.UID}}
	// The API server takes a moment to notice that the kind has another definition.
	c.Eventually(c.Lab.Create).WithArguments(c.ctx, o.Etcd).Should(Succeed())
	for range 3 {
		c.createInheritedMachine()
	}
	c.Eventually(c.etcdHosts).Should(HaveLen(3))

	var peers, endpoints []string
	for _, h := range c.etcdHosts() {
		peers, endpoints = append(peers, fmt.Sprintf("%s=https://%s:2380", h.Name(), h.Address())), append(endpoints, clientURL(h))
	}
	for i, longer := range []time.Duration{30 * day, 0, 30 * day} {
		c.startInheritedMember(c.etcdHosts()[i], ca, ca.membersEnd().Add(longer), strings.Join(peers, ","))
	}
	// Nothing promises that the predecessor's list is in the order that ours is.
	slices.Sort(endpoints)
	slices.Reverse(endpoints)
	c.setStatus(o.Etcd, fmt.Sprintf(`{"ready": true, "initialized": true, "creationComplete": true, "observedGeneration": 1, "replicas": 3,
		"endpoints": %q, "selector": "cluster.x-k8s.io/etcd-cluster=%s", "conditions": %s}`, strings.Join(endpoints, ","), c.EtcdName, oldConditions))

	for suffix, data := range map[string]map[string][]byte{
		"-managed-etcd":          ca.data(),
		"-etcd":                  {corev1.TLSCertKey: ca.data()[corev1.TLSCertKey]},
		"-apiserver-etcd-client": ca.issueClient(c, c.Name+"-kube-apiserver-etcd-client").data(),
	} {
		c.create(&corev1.Secret{ObjectMeta: c.inheritedMeta(c.Name + suffix), Type: clusterv1.ClusterSecretType, Data: data})
	}
	c.Eventually(c.memberURLs).Should(ConsistOf(endpoints))
	o.controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.Endpoints = endpoints
	c.create(o.controlPlane)
}

func (c cluster) inheritedMeta(name string) metav1.ObjectMeta {
	meta := c.meta(name)
	meta.Labels = map[string]string{clusterv1.ClusterNameLabel: c.Name}
	meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(c.drafted.Etcd, etcdv1.GroupVersion.WithKind("EtcdadmCluster"))}
	return meta
}

func (c cluster) createInheritedMachine() {
	c.t.Helper()
	unrelated := func() metav1.ObjectMeta {
		meta := c.inheritedMeta(c.EtcdName + "-" + rand.String(5))
		meta.Labels["cluster.x-k8s.io/etcd-cluster"] = c.EtcdName
		return meta
	}
	config := &bootstrapv1.EtcdadmConfig{ObjectMeta: unrelated(), Spec: c.drafted.Etcd.Spec.EtcdadmConfigSpec}
	infra := &labv1.LabMachine{ObjectMeta: unrelated(), Spec: c.drafted.Template.Spec.Template.Spec}
	// The Machine becomes the controller of both.
	config.OwnerReferences[0].Controller, infra.OwnerReferences[0].Controller = nil, nil
	c.create(config, infra, &corev1.Secret{ObjectMeta: c.inheritedMeta(config.Name), Type: clusterv1.ClusterSecretType, Data: map[string][]byte{"value": []byte(oldUserData)}})
	c.setStatus(config, fmt.Sprintf(`{"ready": true, "dataSecretName": %q, "conditions": %s}`, config.Name, oldConditions))

	machine := &clusterv1.Machine{ObjectMeta: unrelated(), Spec: clusterv1.MachineSpec{
		ClusterName:       c.Name,
		Bootstrap:         clusterv1.Bootstrap{ConfigRef: clusterv1.ContractVersionedObjectReference{APIGroup: bootstrapv1.GroupVersion.Group, Kind: "EtcdadmConfig", Name: config.Name}},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: labv1.GroupVersion.Group, Kind: "LabMachine", Name: infra.Name},
	}}
	machine.Labels["cluster.x-k8s.io/etcd-ready"] = "true"
	c.create(machine)
}

func (c cluster) setStatus(object client.Object, status string) {
	c.t.Helper()
	c.must(c.Lab.Client.Status().Patch(c.ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))))
}

func (c cluster) startInheritedMember(h *host.Host, ca credential, end time.Time, initialCluster string) {
	c.t.Helper()
	c.must(h.WaitUp(c.bounded()))
	files := map[string]string{"etcd.env": fmt.Sprintf(oldEnvironment, h.Name(), h.Address(), initialCluster, rsaOnlySuite)}
	for name, pair := range map[string]credential{"ca": ca, "server": ca.issueMember(c, h, end), "peer": ca.issueMember(c, h, end)} {
		files["pki/"+name+".crt"], files["pki/"+name+".key"] = string(pair.data()[corev1.TLSCertKey]), string(pair.data()[corev1.TLSPrivateKeyKey])
	}
	script := "mkdir -p /etc/etcd/pki\n"
	for name, content := range files {
		script += fmt.Sprintf("cat >/etc/etcd/%s <<'END'\n%sEND\n", name, content)
	}
	_, err := h.Run(c.bounded(), "sh", "-ec", script+"systemctl enable --now --no-block etcd")
	c.must(err)
}
