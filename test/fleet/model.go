package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

// model is a settled real cluster: its objects, and what its hosts answer. Copies of it stay true to what the
// manager, Cluster API, the agent and etcd really write, as those change.
type model struct {
	namespace, name string
	cluster         *clusterv1.Cluster
	// objects are JSON, by the key that the API server stores them under.
	objects  map[string]string
	uids     []string
	template *labv1.LabMachineTemplate

	ca, agentCA *pki.CA
	// hosts are in the order of the published endpoints.
	hosts   []modelHost
	members *clientv3.MemberListResponse
}

type modelHost struct {
	name, address string
	agent         agent.Status
	etcd          *clientv3.StatusResponse
}

// storagePrefixes are where the API server keeps the kinds that the manager reads.
var storagePrefixes = map[schema.GroupVersionKind]string{
	corev1.SchemeGroupVersion.WithKind("Secret"):                "secrets",
	corev1.SchemeGroupVersion.WithKind("ConfigMap"):             "configmaps",
	corev1.SchemeGroupVersion.WithKind("Service"):               "services/specs",
	clusterv1.GroupVersion.WithKind("Cluster"):                  clusterv1.GroupVersion.Group + "/clusters",
	clusterv1.GroupVersion.WithKind("Machine"):                  clusterv1.GroupVersion.Group + "/machines",
	controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"): controlplanev1.GroupVersion.Group + "/kubeadmcontrolplanes",
	etcdv1.GroupVersion.WithKind("EtcdSnapshot"):                etcdv1.GroupVersion.Group + "/etcdsnapshots",
	bootstrapv1.GroupVersion.WithKind("EtcdadmConfig"):          bootstrapv1.GroupVersion.Group + "/etcdadmconfigs",
	etcdv1.GroupVersion.WithKind("EtcdadmCluster"):              etcdv1.GroupVersion.Group + "/etcdadmclusters",
	etcdv1.GroupVersion.WithKind("EtcdMember"):                  etcdv1.GroupVersion.Group + "/etcdmembers",
}

func takeModel(ctx context.Context, c *lab.Cluster) (_ *model, err error) {
	m := &model{namespace: c.Namespace, name: c.Name, objects: map[string]string{}, cluster: &clusterv1.Cluster{}, template: &labv1.LabMachineTemplate{}}
	for name, object := range map[string]client.Object{c.Name: m.cluster, c.EtcdName: m.template} {
		if err := c.Lab.Client.Get(ctx, c.Key(name), object); err != nil {
			return nil, errors.WithStack(err)
		}
	}
	if m.ca, err = readCA(ctx, c, c.Name+"-managed-etcd"); err != nil {
		return nil, err
	}
	if m.agentCA, err = readCA(ctx, c, bootstrap.AgentCASecretName(c.Name)); err != nil {
		return nil, err
	}
	if err := m.readObjects(ctx, c); err != nil {
		return nil, err
	}
	return m, m.askHosts(ctx, c)
}

func readCA(ctx context.Context, c *lab.Cluster, name string) (*pki.CA, error) {
	var secret corev1.Secret
	if err := c.Lab.Client.Get(ctx, c.Key(name), &secret); err != nil {
		return nil, errors.WithStack(err)
	}
	return pki.ParseCA(pki.KeyPair{Certificate: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}, time.Now())
}

func (m *model) readObjects(ctx context.Context, c *lab.Cluster) error {
	for kind, prefix := range storagePrefixes {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		if err := c.Lab.Client.List(ctx, &list, client.InNamespace(c.Namespace)); err != nil {
			return errors.WithStack(err)
		}
		for _, object := range list.Items {
			// Secrets without our label are not cached, and would only fill this machine.
			if !strings.HasPrefix(object.GetName(), m.name) || (kind.Kind == "Secret" && object.GetLabels()[etcdv1.EtcdClusterLabel] == "") {
				continue
			}
			object.SetResourceVersion("")
			// The seals do not fit a copy, so the manager makes its own, as after an upgrade.
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations", etcdv1.LedgerAnnotation)
			unstructured.RemoveNestedField(object.Object, "status", "manager")
			text, err := json.Marshal(object.Object)
			if err != nil {
				return errors.WithStack(err)
			}
			m.objects[path.Join("/registry", prefix, c.Namespace, object.GetName())] = string(text)
			m.uids = append(m.uids, string(object.GetUID()))
		}
	}
	return nil
}

func (m *model) askHosts(ctx context.Context, c *lab.Cluster) error {
	machines, err := c.Machines(ctx)
	if err != nil {
		return err
	}
	pair, err := m.agentCA.IssueControllerClient(pki.Validity{From: time.Now(), For: time.Hour})
	if err != nil {
		return err
	}
	credentials := agent.Credentials{Roots: m.agentCA.Pool()}
	if credentials.Certificate, err = pair.TLS(); err != nil {
		return err
	}
	etcd, err := c.EtcdClient(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()

	for _, machine := range machines {
		h := modelHost{name: machine.Name, address: machine.Annotations[etcdv1.AddressAnnotation]}
		caller := agent.NewClient(transport.Direct{}, credentials, agent.Target{Address: h.address, Name: h.name, Pin: machine.Annotations[etcdv1.AgentPinAnnotation]})
		h.agent, err = caller.Status(ctx)
		if caller.Close(); err != nil {
			return err
		}
		if h.etcd, err = etcd.Status(ctx, h.clientURL()); err != nil {
			return errors.WithStack(err)
		}
		m.hosts = append(m.hosts, h)
	}
	slices.SortFunc(m.hosts, func(a, b modelHost) int { return strings.Compare(a.clientURL(), b.clientURL()) })
	m.members, err = etcd.MemberList(ctx)
	return errors.WithStack(err)
}

func (h modelHost) clientURL() string {
	return fmt.Sprintf("https://%s:%d", h.address, agent.ClientPort)
}

// addressOf gives each copy three addresses that sort as the model's do, because their last parts have three digits.
func addressOf(block netip.Addr, cluster, host int) netip.Addr {
	const perSubnet = 50
	return netip.AddrFrom4([4]byte{127, block.As4()[1], byte(1 + cluster/perSubnet), byte(100 + cluster%perSubnet*replicas + host)})
}

var loopbackAddress = regexp.MustCompile(`127\.\d+\.\d+\.\d+`)

// renamer returns what turns the model's text into that of one copy. The copies share the model's CAs and its
// template, whose name is part of every Machine's revision.
func (m *model) renamer(namespace string, cluster int, block netip.Addr, pin string) func(string) string {
	template := `"kind":"LabMachineTemplate","name":"` + m.template.Name
	pairs := []string{template, template, "LabMachineTemplate/" + m.template.Name, "LabMachineTemplate/" + m.template.Name, m.namespace, namespace, m.name, clusterName(cluster)}
	for _, uid := range m.uids {
		pairs = append(pairs, uid, fmt.Sprintf("%s%08x", uid[:len(uid)-8], cluster))
	}
	addresses := map[string]string{}
	for i, h := range m.hosts {
		pairs = append(pairs, h.agent.Pin, pin)
		addresses[h.address] = addressOf(block, cluster, i).String()
	}
	names := strings.NewReplacer(pairs...)
	return func(text string) string {
		return loopbackAddress.ReplaceAllStringFunc(names.Replace(text), func(address string) string {
			if own, known := addresses[address]; known {
				return own
			}
			return address
		})
	}
}
