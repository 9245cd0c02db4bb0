package main

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	quotaFlag  = "quota-backend-bytes"
	ballastKey = "/ballast"
	// ballastTime bounds how long the ballast keeps the injector from healing.
	ballastTime = 15 * time.Second
	// upkeepProof is the shortest soak in which every kind of upkeep must have found a calm moment.
	upkeepProof = 15 * time.Minute
)

// quotaFor is small, so that little ballast brings the quota near, and leaves room for what the clients write.
func quotaFor(duration time.Duration) int64 { return (48 + int64(duration.Minutes())) << 20 }

// validityFor lets even the shortest soak see a renewal.
func validityFor(duration time.Duration) time.Duration {
	return min(max(duration*3/4, time.Minute), 5*time.Minute)
}

var chores = []func(*injector, context.Context) error{(*injector).changeInPlace, (*injector).fragment, (*injector).rotateCA}

// causeUpkeep takes the chores in turn, and does not wait for the last to finish.
func (in *injector) causeUpkeep(ctx context.Context) error {
	in.nextUpkeep = time.Now().Add(between(in.keeper, 20*time.Second, 70*time.Second))
	in.tally.chores++
	return chores[(in.tally.chores-1)%len(chores)](in, ctx)
}

func (in *injector) changeInPlace(ctx context.Context) error {
	in.tally.inPlace++
	count := strconv.Itoa(10000 + in.tally.inPlace)
	log.Printf("Changing snapshot-count to %s in place", count)
	return in.cluster.Update(ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.EtcdadmConfigSpec.ExtraArgs["snapshot-count"] = count })
}

func (in *injector) rotateCA(ctx context.Context) error {
	log.Print("Rotating the CA")
	return in.cluster.Update(ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.Certificates.RotateCAAfter = new(metav1.Now()) })
}

// fragment makes the files worth defragmenting, as far as the faults of the moment allow.
func (in *injector) fragment(ctx context.Context) error {
	cluster, err := in.cluster.Get(ctx)
	if err != nil {
		return err
	}
	quota, err := strconv.ParseInt(cluster.Spec.EtcdadmConfigSpec.ExtraArgs[quotaFlag], 10, 64)
	if err != nil {
		return errors.WithStack(err)
	}
	etcd, err := in.cluster.EtcdClient(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	log.Print("Fragmenting the databases")
	if err := addBallast(ctx, etcd, quota/10*8); err != nil {
		log.Printf("The ballast is cut short: %v", err)
	}
	// Ballast that stays is compacted away with the next.
	if err := dropBallast(ctx, etcd); err != nil {
		log.Printf("The ballast stays: %v", err)
	}
	return nil
}

// addBallast brings the data up to size. A file tells its size only after a commit, so the amount is fixed beforehand.
func addBallast(ctx context.Context, etcd *clientv3.Client, size int64) error {
	const piece = 256 << 10
	ctx, cancel := context.WithTimeout(ctx, ballastTime)
	defer cancel()
	status, err := etcdserverpb.NewMaintenanceClient(etcd.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(true))
	if err != nil || status.DbSize >= size {
		return errors.WithStack(err)
	}
	for range (size - status.DbSizeInUse) / piece {
		if _, err := etcd.Put(ctx, ballastKey, strings.Repeat("b", piece)); err != nil {
			return errors.WithStack(err)
		}
	}
	return nil
}

func dropBallast(ctx context.Context, etcd *clientv3.Client) error {
	ctx, cancel := context.WithTimeout(ctx, ballastTime)
	defer cancel()
	reply, err := etcd.Put(ctx, ballastKey, "")
	if err == nil {
		_, err = etcd.Compact(ctx, reply.Header.Revision)
	}
	return errors.WithStack(err)
}

// checkUpkeep prints what the managers have done. A long soak must have seen all of it.
func checkUpkeep(pair *managers, duration time.Duration) error {
	fmt.Println("Steps of upkeep:")
	var missing []plan.Action
	for _, action := range []plan.Action{
		plan.SwitchSettings, plan.RenewCertificates, plan.RenewClientSecret, plan.AdvanceRotation, plan.SwitchTrust, plan.Defragment, plan.CompareHashes,
		plan.TakeSpare,
	} {
		n, err := pair.timesDone(action)
		if err != nil {
			return err
		}
		if fmt.Printf("%5d  %s\n", n, action); n == 0 && duration >= upkeepProof {
			missing = append(missing, action)
		}
	}
	if len(missing) > 0 {
		return errors.Errorf("the managers never came to %v", missing)
	}
	return nil
}
