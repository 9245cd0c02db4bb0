// Command soak injects random faults into a cluster on container hosts while it scales, rolls and is kept up, and fails
// unless the cluster converges, keeps every acknowledged write and shows its clients a linearizable history.
//
// The seed fixes the order in which faults are drawn. Which of them fit at a given moment depends on timing.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/pkg/errors"
	kerrors "k8s.io/apimachinery/pkg/util/errors"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

const (
	// unhealthyTimeout lies within the range of the temporary faults, so some members return in time and some do not.
	unhealthyTimeout = 10 * time.Second
	// joinTimeout ends the wait for a host that lost power in its first boot.
	joinTimeout = 90 * time.Second
	// stageLength is the longest time between two checkpoints.
	stageLength = 6 * time.Minute
	// timePerFault makes 100 faults in 30 minutes the least that counts as a soak.
	timePerFault = 18 * time.Second
	// allowance bounds all that comes before the first fault and after the last.
	allowance = 3 * convergeTimeout
)

var hostSpec = labv1.LabMachineSpec{HostKind: labv1.Container}

func main() {
	lab.Isolate()
	duration := flag.Duration("duration", 30*time.Minute, "For how long faults are injected, checkpoints included.")
	seed := flag.Uint64("seed", 0, "The seed of the faults and the clients. The default is a random one.")
	flag.Parse()
	if *duration < time.Minute {
		fmt.Fprintln(os.Stderr, "soak: -duration must be at least 1m")
		os.Exit(2)
	}
	if *seed == 0 {
		*seed = 1 + rand.Uint64N(1e9)
	}
	// The time of day lines these lines up with the logs of the managers and the hosts.
	log.SetFlags(log.Lmicroseconds)
	log.SetOutput(os.Stdout)
	log.Printf("Soaking for %s with -seed %d", *duration, *seed)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, *seed, *duration)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Fprintln(os.Stderr, "Interrupted.")
		os.Exit(130)
	case err != nil:
		fmt.Fprintf(os.Stderr, "The soak with -seed %d failed: %v\n", *seed, err)
		os.Exit(1)
	}
	fmt.Printf("The soak with -seed %d passed.\n", *seed)
}

func run(ctx context.Context, seed uint64, duration time.Duration) (err error) {
	if err := lab.ContainersAvailable(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, duration+allowance)
	defer cancel()
	l, err := lab.Start(ctx)
	if err != nil {
		return err
	}
	failed := func() bool { return err != nil && !errors.Is(ctx.Err(), context.Canceled) }
	defer func() {
		if failed() {
			l.Keep()
		}
		err = kerrors.NewAggregate([]error{err, l.Close()})
	}()
	pair := &managers{lab: l, validity: validityFor(duration)}
	if err := pair.replenish(ctx); err != nil {
		return err
	}
	cluster, err := l.CreateCluster(ctx, lab.ClusterOptions{
		Name: "soak", Replicas: 3, Host: hostSpec, FailureDomains: []string{"a", "b", "c"},
		Edit: func(etcd *etcdv1.EtcdadmCluster) {
			etcd.Spec.Remediation.UnhealthyTimeoutSeconds = new(int32(unhealthyTimeout.Seconds()))
			etcd.Spec.Remediation.JoinTimeoutSeconds = new(int32(joinTimeout.Seconds()))
			etcd.Spec.Remediation.Spares = 1
			etcd.Spec.Rollout.Strategy = etcdv1.InPlaceStrategy
			etcd.Spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{quotaFlag: strconv.FormatInt(quotaFor(duration), 10)}
		},
	})
	if err != nil {
		return err
	}
	if err = soak(ctx, newInjector(cluster, pair, seed), seed, duration); failed() {
		fmt.Fprint(os.Stderr, cluster.Dump())
	}
	return err
}

func soak(ctx context.Context, in *injector, seed uint64, duration time.Duration) error {
	if err := checkpoint(ctx, in.cluster); err != nil {
		return err
	}
	clients, err := startClients(ctx, in.cluster, seed)
	if err != nil {
		return err
	}
	// What the clients saw is judged after a failed stage too, because it tells a stall from a loss.
	violations := []error{runStages(ctx, in, duration)}
	seen := clients.stop()
	in.tally.print()
	if least := int(duration / timePerFault); violations[0] == nil && in.tally.total() < least {
		violations = append(violations, errors.Errorf("%d faults are too few: a soak of %s needs %d", in.tally.total(), duration, least))
	}
	violations = append(violations, checkUpkeep(in.managers, duration), judge(ctx, in.cluster, seen), in.managers.checkLogs())
	return kerrors.NewAggregate(violations)
}

// runStages ends each stage with a checkpoint, whose time is taken from the next stage.
func runStages(ctx context.Context, in *injector, duration time.Duration) error {
	start, stages := time.Now(), max(2, int(math.Ceil(duration.Seconds()/stageLength.Seconds())))
	for stage := range stages {
		if err := in.callForSpare(ctx); err != nil {
			return err
		}
		if err := in.runUntil(ctx, start.Add(duration*time.Duration(stage+1)/time.Duration(stages))); err != nil {
			return err
		}
		log.Printf("Checkpoint %d of %d, after %d faults", stage+1, stages, in.tally.total())
		if err := in.healAll(); err != nil {
			return err
		}
		if err := checkpoint(ctx, in.cluster); err != nil {
			return errors.WithMessagef(err, "checkpoint %d", stage+1)
		}
	}
	// Rollouts may have overtaken every change in place so far.
	if err := in.changeInPlace(ctx); err != nil {
		return err
	}
	if err := checkpoint(ctx, in.cluster); err != nil {
		return errors.WithMessage(err, "the last change in place")
	}
	return in.managers.checkRunning()
}
