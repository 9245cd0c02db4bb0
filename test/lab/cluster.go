package lab

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

// ClusterOptions describe a cluster. The zero value is one member of etcd 3.6 on a process host.
type ClusterOptions struct {
	// Name is that of the Cluster and the LabCluster, by default "test". The EtcdadmCluster and the
	// LabMachineTemplate are named NAME-etcd.
	Name string
	// Namespace must exist. By default CreateCluster makes one.
	Namespace      string
	Replicas       int32
	Etcd           release.Minor
	Host           labv1.LabMachineSpec
	FailureDomains []string
	// Edit has the last word on the EtcdadmCluster.
	Edit func(*etcdv1.EtcdadmCluster)
}

// Manifest is the objects of one cluster.
type Manifest struct {
	Cluster    *clusterv1.Cluster
	LabCluster *labv1.LabCluster
	Template   *labv1.LabMachineTemplate
	Etcd       *etcdv1.EtcdadmCluster
}

// Objects lists the objects, each before those that refer to it.
func (m Manifest) Objects() []client.Object {
	return []client.Object{m.LabCluster, m.Cluster, m.Template, m.Etcd}
}

// Manifest returns what CreateCluster would create.
func (l *Lab) Manifest(opts ClusterOptions) (Manifest, error) {
	etcd, err := l.Releases.Get(cmp.Or(opts.Etcd, release.V36))
	if err != nil {
		return Manifest{}, err
	}
	ofCluster := metav1.ObjectMeta{Namespace: opts.Namespace, Name: cmp.Or(opts.Name, "test")}
	ofEtcd := metav1.ObjectMeta{Namespace: opts.Namespace, Name: ofCluster.Name + "-etcd"}
	m := Manifest{
		LabCluster: &labv1.LabCluster{ObjectMeta: ofCluster, Spec: labv1.LabClusterSpec{FailureDomains: opts.FailureDomains}},
		Cluster: &clusterv1.Cluster{ObjectMeta: ofCluster, Spec: clusterv1.ClusterSpec{
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: labv1.GroupVersion.Group, Kind: "LabCluster", Name: ofCluster.Name},
		}},
		Template: &labv1.LabMachineTemplate{ObjectMeta: ofEtcd},
		Etcd: &etcdv1.EtcdadmCluster{ObjectMeta: ofEtcd, Spec: etcdv1.EtcdadmClusterSpec{
			ClusterName:            ofCluster.Name,
			Replicas:               new(cmp.Or(opts.Replicas, 1)),
			InfrastructureTemplate: corev1.ObjectReference{APIVersion: labv1.GroupVersion.String(), Kind: "LabMachineTemplate", Name: ofEtcd.Name},
		}},
	}
	m.Template.Spec.Template.Spec = opts.Host
	config := &m.Etcd.Spec.EtcdadmConfigSpec.CloudInitConfig
	config.Version, config.EtcdReleaseSHA256, config.EtcdReleaseURL = etcd.Version, etcd.SHA256, l.ReleaseURL(opts.Host.Network)
	if opts.Edit != nil {
		opts.Edit(m.Etcd)
	}
	return m, nil
}

// ReleaseURL is the base URL of the release server for hosts with that network.
func (l *Lab) ReleaseURL(network labv1.Network) string {
	return l.Releases.URL(l.Hosts.Gateway(network))
}

// Cluster is a handle on an EtcdadmCluster and its Cluster. It holds no state of theirs.
type Cluster struct {
	Lab       *Lab
	Namespace string
	// Name is that of the Cluster, and EtcdName that of the EtcdadmCluster.
	Name, EtcdName string
}

// CreateCluster creates a cluster's objects and does not wait.
func (l *Lab) CreateCluster(ctx context.Context, opts ClusterOptions) (_ *Cluster, err error) {
	if opts.Namespace == "" {
		if opts.Namespace, err = l.CreateNamespace(ctx, cmp.Or(opts.Name, "test")); err != nil {
			return nil, err
		}
	}
	m, err := l.Manifest(opts)
	if err != nil {
		return nil, err
	}
	return &Cluster{Lab: l, Namespace: opts.Namespace, Name: m.Cluster.Name, EtcdName: m.Etcd.Name}, l.Create(ctx, m.Objects()...)
}

// Key is the key of an object in the cluster's namespace.
func (c *Cluster) Key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: name}
}

// Get reads the EtcdadmCluster.
func (c *Cluster) Get(ctx context.Context) (*etcdv1.EtcdadmCluster, error) {
	etcd := &etcdv1.EtcdadmCluster{}
	return etcd, errors.WithStack(c.Lab.Client.Get(ctx, c.Key(c.EtcdName), etcd))
}

// Update reads the object of that kind and name from the cluster's namespace, edits it and writes the difference.
// The kind follows from the type of edit, which runs again after a conflict.
func Update[T any, Object interface {
	*T
	client.Object
}](ctx context.Context, c *Cluster, name string, edit func(Object)) error {
	patient := retry.DefaultRetry
	patient.Steps = 50
	return errors.WithStack(retry.RetryOnConflict(patient, func() error {
		object := Object(new(T))
		if err := c.Lab.Client.Get(ctx, c.Key(name), object); err != nil {
			return err
		}
		before := object.DeepCopyObject().(Object)
		edit(object)
		return c.Lab.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	}))
}

// Update edits the EtcdadmCluster.
func (c *Cluster) Update(ctx context.Context, edit func(*etcdv1.EtcdadmCluster)) error {
	return Update(ctx, c, c.EtcdName, edit)
}

// Scale sets spec.replicas.
func (c *Cluster) Scale(ctx context.Context, replicas int32) error {
	return c.Update(ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.Replicas = &replicas })
}

// SetVersion asks for the lab's release of a minor version, with its checksum.
func (c *Cluster) SetVersion(ctx context.Context, minor release.Minor) error {
	target, err := c.Lab.Releases.Get(minor)
	if err != nil {
		return err
	}
	return c.Update(ctx, func(etcd *etcdv1.EtcdadmCluster) {
		config := &etcd.Spec.EtcdadmConfigSpec.CloudInitConfig
		config.Version, config.EtcdReleaseSHA256 = target.Version, target.SHA256
	})
}

// SetTemplate points the EtcdadmCluster at a new LabMachineTemplate, which starts a rollout.
func (c *Cluster) SetTemplate(ctx context.Context, spec labv1.LabMachineSpec) error {
	template := &labv1.LabMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, GenerateName: c.EtcdName + "-"}}
	template.Spec.Template.Spec = spec
	if err := c.Lab.Create(ctx, template); err != nil {
		return err
	}
	return c.Update(ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.InfrastructureTemplate.Name = template.Name })
}

// Machines lists the EtcdadmCluster's Machines by name, with those that are released or being deleted.
func (c *Cluster) Machines(ctx context.Context) ([]clusterv1.Machine, error) {
	list := &clusterv1.MachineList{}
	err := c.Lab.Client.List(ctx, list, client.InNamespace(c.Namespace), client.MatchingLabels{etcdv1.EtcdClusterLabel: c.EtcdName})
	slices.SortFunc(list.Items, func(a, b clusterv1.Machine) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, errors.WithStack(err)
}

// EtcdMembers lists the EtcdadmCluster's EtcdMembers by name.
func (c *Cluster) EtcdMembers(ctx context.Context) ([]etcdv1.EtcdMember, error) {
	list := &etcdv1.EtcdMemberList{}
	err := c.Lab.Client.List(ctx, list, client.InNamespace(c.Namespace), client.MatchingLabels{etcdv1.EtcdClusterLabel: c.EtcdName})
	slices.SortFunc(list.Items, func(a, b etcdv1.EtcdMember) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, errors.WithStack(err)
}

// Host returns the host of a Machine, whose name is also that of its LabMachine and its member.
func (c *Cluster) Host(ctx context.Context, name string) (*host.Host, error) {
	machine := &labv1.LabMachine{}
	if err := c.Lab.Client.Get(ctx, c.Key(name), machine); err != nil {
		return nil, errors.WithStack(err)
	}
	h := c.Lab.Hosts.Get(machine.Spec.ProviderID)
	if h == nil {
		return nil, errors.Errorf("%s has no host", name)
	}
	return h, nil
}

// Hosts lists, by name, the hosts that the EtcdadmCluster's Machines have now.
func (c *Cluster) Hosts(ctx context.Context) ([]*host.Host, error) {
	machines, err := c.Machines(ctx)
	if err != nil {
		return nil, err
	}
	list := &labv1.LabMachineList{}
	if err := c.Lab.Client.List(ctx, list, client.InNamespace(c.Namespace)); err != nil {
		return nil, errors.WithStack(err)
	}
	ids := map[string]string{}
	for _, machine := range list.Items {
		ids[machine.Name] = machine.Spec.ProviderID
	}
	var hosts []*host.Host
	for _, machine := range machines {
		if h := c.Lab.Hosts.Get(ids[machine.Spec.InfrastructureRef.Name]); h != nil {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}

// Discard deletes the cluster's namespace and destroys its hosts at once, without the manager's help, so that a
// finished test takes no CPU from the others. It does not wait for the objects to go.
func (c *Cluster) Discard(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}
	if err := c.Lab.Client.Delete(ctx, namespace); client.IgnoreNotFound(err) != nil {
		return errors.WithStack(err)
	}
	list := &labv1.LabMachineList{}
	if err := c.Lab.Client.List(ctx, list, client.InNamespace(c.Namespace)); err != nil {
		return errors.WithStack(err)
	}
	for _, machine := range list.Items {
		if err := c.Lab.Hosts.Destroy(machine.Spec.ProviderID); err != nil {
			return err
		}
	}
	return nil
}

// Names lists the objects of one kind in the cluster's namespace, sorted.
func (c *Cluster) Names(ctx context.Context, list client.ObjectList, opts ...client.ListOption) ([]string, error) {
	if err := c.Lab.Client.List(ctx, list, append(opts, client.InNamespace(c.Namespace))...); err != nil {
		return nil, errors.WithStack(err)
	}
	var names []string
	err := meta.EachListItem(list, func(item runtime.Object) error {
		names = append(names, item.(client.Object).GetName())
		return nil
	})
	slices.Sort(names)
	return names, errors.WithStack(err)
}
