package controllers

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/controlplane"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// objects are one cluster's resources in the management cluster. A pointer is nil if its object does not exist.
type objects struct {
	// readAt is zero if they came from the cache.
	readAt time.Time

	etcd        *etcdv1.EtcdadmCluster
	clusterName string
	cluster     *clusterv1.Cluster
	// controlPlane is set for an Automatic hand-over.
	controlPlane    controlplane.ControlPlane
	controlPlaneErr error
	record          record
	secrets         secrets
	// seals is nil, and the ledger empty, until checkSeals has run.
	seals  map[string]plan.Seal
	ledger ledger

	// machines are sorted oldest first, and leave out those of other controllers.
	machines []*clusterv1.Machine
	// foreign are the names of the configs of those other Machines.
	foreign []string
	configs map[string]*bootstrapv1.EtcdadmConfig
	members map[string]*etcdv1.EtcdMember
	// infraMachines are read only for the Machines that wait for a host.
	infraMachines map[string]*unstructured.Unstructured
	restores      []*etcdv1.EtcdRestore
	// standing are the old hosts of a restore that have lost their Machines, but may still run, with their addresses.
	// Those are nil if the InfraMachine cannot be read.
	standing  map[string][]string
	snapshots []etcdv1.EtcdSnapshot
	// workersRemain is looked up only while the Cluster is being deleted.
	workersRemain bool
}

// load reads from the cache unless that is known to be behind. It leaves objects nil if the cluster is not ours.
func (p *pass) load(ctx context.Context, key client.ObjectKey) (err error) {
	if !p.memory.distrustCache.Load() {
		p.objects, err = p.read(ctx, p.cacheFor(key.Name), key, &objects{})
		if err != nil || p.objects == nil || (p.etcd.UID == p.memory.uid && p.record.version() == p.memory.recordVersion) {
			return err
		}
	}
	return p.loadLive(ctx, key)
}

func (p *pass) loadLive(ctx context.Context, key client.ObjectKey) (err error) {
	if p.objects, err = p.read(ctx, freshReader{p.APIReader, &p.memory.freshness}, key, &objects{readAt: time.Now()}); p.objects != nil {
		p.memory.bind(p.etcd.UID)
		p.memory.distrustCache.Store(false)
		p.memory.recordVersion = p.record.version()
	}
	return err
}

// startOverLive returns an error that ends this pass without a report. The next follows at once, and reads the API server.
func (p *pass) startOverLive() error {
	p.memory.distrustCache.Store(true)
	return apierrors.NewConflict(etcdv1.GroupVersion.WithResource("etcdadmclusters").GroupResource(), p.etcd.Name, errors.New("the cache may be behind"))
}

// current is true if the objects came from the API server a moment ago.
func (p *pass) current() bool { return time.Since(p.readAt) < 250*time.Millisecond }

// reread makes the view current before an action. The probes stay: actions on etcd repeat those that they rest on.
func (p *pass) reread(ctx context.Context) error {
	before := p.objects
	if err := p.loadLive(ctx, client.ObjectKeyFromObject(before.etcd)); err != nil {
		return err
	}
	if p.objects == nil || p.etcd.UID != before.etcd.UID {
		return apierrors.NewNotFound(etcdv1.GroupVersion.WithResource("etcdadmclusters").GroupResource(), before.etcd.Name)
	}
	if p.pausedBy() == "" && !p.deleting() && !p.unreadableInput().IsSet() {
		if err := p.settle(ctx); err != nil {
			return err
		}
	}
	p.view = p.buildView()
	return nil
}

func (r *Reconciler) read(ctx context.Context, from client.Reader, key client.ObjectKey, o *objects) (*objects, error) {
	var err error
	if o.etcd, err = get[etcdv1.EtcdadmCluster](ctx, from, key.Namespace, key.Name); o.etcd == nil {
		return nil, err
	}
	if r.WatchFilterValue != "" && !labels.HasWatchLabel(o.etcd, r.WatchFilterValue) {
		return nil, nil
	}

	var group panics.Group
	group.Go(func() error { return r.readCluster(ctx, from, o) })
	group.Go(func() error { return r.readMachines(ctx, from, o) })
	group.Go(func() (err error) {
		if o.restores, err = readRestores(ctx, from, key); err == nil {
			o.snapshots, err = r.readSnapshots(ctx, o.etcd)
		}
		return err
	})
	group.Go(func() error {
		var list etcdv1.EtcdMemberList
		err := from.List(ctx, &list, o.ours()...)
		o.members = byName(list.Items)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	o.standing = r.standingHosts(ctx, o)
	return o, nil
}

func (r *Reconciler) readCluster(ctx context.Context, from client.Reader, o *objects) (err error) {
	if o.record, err = readRecord(ctx, from, o.etcd); err != nil {
		return err
	}
	if o.clusterName, err = r.boundCluster(ctx, o); err != nil {
		return err
	}
	if o.cluster, err = get[clusterv1.Cluster](ctx, from, o.etcd.Namespace, o.clusterName); err != nil {
		return err
	}
	if o.cluster != nil && !o.cluster.DeletionTimestamp.IsZero() {
		if o.workersRemain, err = r.hasWorkers(ctx, o.cluster); err != nil {
			return err
		}
	}
	if o.secrets, err = r.readSecrets(ctx, o); err != nil {
		return err
	}
	o.controlPlaneErr = r.readControlPlane(ctx, from, o)
	return nil
}

// readMachines lists configs before Machines, so that a config is never newer than the list that lacks its Machine.
func (r *Reconciler) readMachines(ctx context.Context, from client.Reader, o *objects) error {
	var configs bootstrapv1.EtcdadmConfigList
	if err := from.List(ctx, &configs, o.ours()...); err != nil {
		return err
	}
	o.configs = byName(configs.Items)

	var machines clusterv1.MachineList
	if err := from.List(ctx, &machines, o.ours()...); err != nil {
		return err
	}
	o.infraMachines = map[string]*unstructured.Unstructured{}
	for i := range machines.Items {
		m := &machines.Items[i]
		if owner := metav1.GetControllerOf(m); owner != nil && !refersTo(*owner, o.etcd) {
			o.foreign = append(o.foreign, m.Spec.Bootstrap.ConfigRef.Name)
			continue
		}
		o.machines = append(o.machines, m)
		o.infraMachines[m.Name] = r.readInfraMachine(ctx, m)
	}
	slices.SortFunc(o.machines, func(a, b *clusterv1.Machine) int {
		return cmp.Or(createdAt(a).Compare(createdAt(b)), cmp.Compare(a.Name, b.Name))
	})
	return nil
}

func (r *Reconciler) hasWorkers(ctx context.Context, cluster *clusterv1.Cluster) (bool, error) {
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{
		MatchLabels: map[string]string{clusterv1.ClusterNameLabel: cluster.Name},
		MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: clusterv1.MachineControlPlaneLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
			{Key: etcdv1.EtcdClusterLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
		},
	})
	if err != nil {
		return false, err
	}
	var workers clusterv1.MachineList
	err = r.APIReader.List(ctx, &workers, client.InNamespace(cluster.Namespace), client.MatchingLabelsSelector{Selector: selector}, client.Limit(1))
	return len(workers.Items) > 0, err
}

func (o *objects) ours() []client.ListOption {
	return []client.ListOption{client.InNamespace(o.etcd.Namespace), client.MatchingLabels{etcdv1.EtcdClusterLabel: o.etcd.Name}}
}

// labels mark an object as this cluster's.
func (o *objects) labels() map[string]string {
	marks := map[string]string{clusterv1.ClusterNameLabel: o.clusterName, etcdv1.EtcdClusterLabel: o.etcd.Name}
	if filter, set := o.etcd.Labels[clusterv1.WatchLabel]; set {
		marks[clusterv1.WatchLabel] = filter
	}
	return marks
}

func (o *objects) machine(name string) *clusterv1.Machine {
	if i := slices.IndexFunc(o.machines, func(m *clusterv1.Machine) bool { return m.Name == name }); i >= 0 {
		return o.machines[i]
	}
	return nil
}

func (o *objects) configOf(m *clusterv1.Machine) *bootstrapv1.EtcdadmConfig {
	return o.configs[m.Spec.Bootstrap.ConfigRef.Name]
}

func (o *objects) deleting() bool {
	return !o.etcd.DeletionTimestamp.IsZero() || (o.cluster != nil && !o.cluster.DeletionTimestamp.IsZero())
}

// hasHistory is true once a member may hold data, from when on no CA may be made anew.
func (o *objects) hasHistory() bool {
	return o.record.Seed != "" || o.record.ClusterID != 0 || slices.ContainsFunc(o.machines, isReady)
}

// refersTo ignores the UID and the API version, which a restore of the management cluster changes.
func refersTo(ref metav1.OwnerReference, etcd *etcdv1.EtcdadmCluster) bool {
	return ref.Kind == etcdClusterKind && ref.Name == etcd.Name && strings.HasPrefix(ref.APIVersion, etcdv1.GroupVersion.Group+"/")
}

const etcdClusterKind = "EtcdadmCluster"

func (o *objects) controllerRef() metav1.OwnerReference {
	return *metav1.NewControllerRef(o.etcd, etcdv1.GroupVersion.WithKind(etcdClusterKind))
}

func (o *objects) clusterRef() metav1.OwnerReference {
	return ownerRef(o.cluster, clusterv1.GroupVersion.String(), clusterv1.ClusterKind)
}

func ownerRef(owner client.Object, apiVersion, kind string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID()}
}

// resource is a pointer to a Kubernetes object of type T.
type resource[T objectType] interface {
	*T
	client.Object
}

type objectType interface {
	etcdv1.EtcdadmCluster | etcdv1.EtcdMember | bootstrapv1.EtcdadmConfig | clusterv1.Cluster |
		corev1.Secret | corev1.ConfigMap | corev1.Service | discoveryv1.EndpointSlice
}

// get returns nil if there is no such object.
func get[T objectType, P resource[T]](ctx context.Context, from client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// getLabelled does not take the cache's word that an object is missing: it holds only those that we have labelled.
func getLabelled[T objectType, P resource[T]](ctx context.Context, r *Reconciler, namespace, name string) (P, error) {
	if object, err := get[T, P](ctx, r.Client, namespace, name); object != nil || err != nil {
		return object, err
	}
	return get[T, P](ctx, r.APIReader, namespace, name)
}

func byName[T objectType, P resource[T]](items []T) map[string]P {
	index := make(map[string]P, len(items))
	for i := range items {
		index[P(&items[i]).GetName()] = &items[i]
	}
	return index
}

func notice(reason plan.Reason, message string) plan.Notice {
	return plan.Notice{Reason: reason, Message: message}
}
