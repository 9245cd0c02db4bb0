package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrlclient "sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

// convergeTimeout has room for a failed join and a whole rollout of five, one member at a time.
const convergeTimeout = 6 * time.Minute

// checkpoint waits until status, the objects and etcd agree on a whole cluster, and then compares the members' data.
// Status alone would not do, because it may not have noticed the last fault yet.
func checkpoint(ctx context.Context, cluster *lab.Cluster) error {
	start := time.Now()
	var hashes digests
	last := errors.New("never looked")
	err := wait.PollUntilContextTimeout(ctx, time.Second, convergeTimeout, true, func(ctx context.Context) (bool, error) {
		var err error
		if hashes, err = inspect(ctx, cluster); err != nil && ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil {
		return errors.WithMessagef(last, "the cluster has not converged in %s", time.Since(start).Round(time.Second))
	}
	if err := hashes.compare(); err != nil {
		return err
	}
	log.Printf("Converged in %s, with no ghost member or leftover object. All %d members have the same hash at revision %d.",
		time.Since(start).Round(time.Second), len(hashes.byEndpoint), hashes.revision)
	return nil
}

func inspect(ctx context.Context, cluster *lab.Cluster) (digests, error) {
	etcd, err := cluster.Get(ctx)
	if err != nil {
		return digests{}, err
	}
	if !etcd.Status.Ready || etcd.Status.ObservedGeneration != etcd.Generation {
		return digests{}, errors.New("status is not ready")
	}
	if !meta.IsStatusConditionTrue(etcd.Status.Conditions, etcdv1.CertificatesCurrentCondition) {
		return digests{}, errors.New("the certificates are not current")
	}
	machines, err := cluster.Machines(ctx)
	if err != nil {
		return digests{}, err
	}
	deleting := func(m clusterv1.Machine) bool { return !m.DeletionTimestamp.IsZero() }
	replicas, spares := *etcd.Spec.Replicas, etcd.Spec.Remediation.Spares
	if etcd.Status.ReadySpares != spares {
		return digests{}, errors.Errorf("%d of %d spares are ready", etcd.Status.ReadySpares, spares)
	}
	if len(machines) != int(replicas+spares) || slices.ContainsFunc(machines, deleting) {
		return digests{}, errors.Errorf("of %d Machines for %d replicas and %d spares, some have yet to go", len(machines), replicas, spares)
	}
	if err := checkObjects(ctx, cluster, etcd, machines); err != nil {
		return digests{}, err
	}
	endpoints, err := cluster.Endpoints(ctx)
	if err != nil {
		return digests{}, err
	}
	if err := checkMembers(ctx, cluster, machines, endpoints); err != nil {
		return digests{}, err
	}
	if len(endpoints) != int(replicas) {
		return digests{}, errors.Errorf("there are %d members for %d replicas", len(endpoints), replicas)
	}
	return hashAll(ctx, cluster, endpoints)
}

func same(what string, got, want sets.Set[string]) error {
	if got.Equal(want) {
		return nil
	}
	return errors.Errorf("%s: %q are too many, and %q are missing", what, sets.List(got.Difference(want)), sets.List(want.Difference(got)))
}

// checkObjects wants one of each kind for each Machine, and no more.
func checkObjects(ctx context.Context, cluster *lab.Cluster, etcd *etcdv1.EtcdadmCluster, machines []clusterv1.Machine) error {
	names := sets.New[string]()
	for _, m := range machines {
		names.Insert(m.Name)
	}
	for _, list := range []ctrlclient.ObjectList{
		&clusterv1.MachineList{}, &labv1.LabMachineList{}, &bootstrapv1.EtcdadmConfigList{}, &etcdv1.EtcdMemberList{}, &corev1.SecretList{},
	} {
		if err := cluster.Lab.Client.List(ctx, list, ctrlclient.InNamespace(cluster.Namespace)); err != nil {
			return errors.WithStack(err)
		}
		found := sets.New[string]()
		err := meta.EachListItem(list, func(item runtime.Object) error {
			// The cluster's own Secrets hold its CAs and its client's identity; the others hold user data.
			if secret, ok := item.(*corev1.Secret); !ok || !metav1.IsControlledBy(secret, etcd) {
				found.Insert(item.(ctrlclient.Object).GetName())
			}
			return nil
		})
		if err != nil {
			return errors.WithStack(err)
		}
		if err := same(fmt.Sprintf("%T", list), found, names); err != nil {
			return err
		}
	}
	return nil
}

func checkMembers(ctx context.Context, cluster *lab.Cluster, machines []clusterv1.Machine, endpoints []string) error {
	members, err := cluster.Members(ctx)
	if err != nil {
		return err
	}
	listed, wanted, urls := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, member := range members {
		if member.IsLearner {
			return errors.Errorf("%s is a learner", member.PeerURLs)
		}
		listed.Insert(fmt.Sprintf("%s (%x)", member.Name, member.ID))
		urls.Insert(member.ClientURLs...)
	}
	for _, m := range machines {
		if !inventory.IsSpare(&m) {
			wanted.Insert(fmt.Sprintf("%s (%s)", m.Name, m.Annotations[etcdv1.MemberIDAnnotation]))
		}
	}
	if err := same("etcd's members", listed, wanted); err != nil {
		return err
	}
	return same("status.endpoints", sets.New(endpoints...), urls)
}

// digests are the members' key-value hashes at one revision.
type digests struct {
	revision   int64
	byEndpoint map[string]uint32
}

func (d digests) compare() error {
	distinct := sets.New[uint32]()
	for _, hash := range d.byEndpoint {
		distinct.Insert(hash)
	}
	if distinct.Len() != 1 {
		return errors.Errorf("the members' hashes differ at revision %d: %v", d.revision, d.byEndpoint)
	}
	return nil
}

func hashAll(ctx context.Context, cluster *lab.Cluster, endpoints []string) (digests, error) {
	d, compactions := digests{byEndpoint: map[string]uint32{}}, sets.New[int64]()
	hashOne := func(endpoint string) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		etcd, err := cluster.EtcdClient(ctx, endpoint)
		if err != nil {
			return err
		}
		defer func() { _ = etcd.Close() }()
		// After a linearizable read, this member has every revision that the first one had.
		reply, err := etcd.Get(ctx, keyPrefix)
		if err != nil {
			return errors.WithStack(err)
		}
		if d.revision == 0 {
			d.revision = reply.Header.Revision
		}
		hash, err := etcd.HashKV(ctx, endpoint, d.revision)
		if err != nil {
			return errors.WithStack(err)
		}
		d.byEndpoint[endpoint] = hash.Hash
		compactions.Insert(hash.CompactRevision)
		return nil
	}
	for _, endpoint := range endpoints {
		if err := hashOne(endpoint); err != nil {
			return d, errors.WithMessagef(err, "hashing %s", endpoint)
		}
	}
	if compactions.Len() > 1 {
		return d, errors.Errorf("hashes do not compare after compactions at %v", sets.List(compactions))
	}
	return d, nil
}
