// Command demo brings up three etcd members on Cluster API Machines and rolls them to the next etcd version under a
// write load. It fails if an acknowledged write is lost.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/pkg/errors"
	kerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

const timeout = 5 * time.Minute

var started = time.Now()

func main() {
	lab.Main("demo", run)
}

func say(format string, args ...any) {
	fmt.Printf("%5.1f s  %s\n", time.Since(started).Seconds(), fmt.Sprintf(format, args...))
}

func run(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	say("Starting a management cluster: kube-apiserver, stock Cluster API and this provider")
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
	if _, err := l.StartManager(ctx); err != nil {
		return err
	}
	cluster, err := l.CreateCluster(ctx, lab.ClusterOptions{Name: "demo", Replicas: 3, Etcd: release.V36, FailureDomains: []string{"a", "b", "c"}})
	if err != nil {
		return err
	}
	if err = show(ctx, cluster); failed() {
		fmt.Fprint(os.Stderr, cluster.Dump())
	}
	return err
}

func show(ctx context.Context, cluster *lab.Cluster) error {
	say("Asking for three members of etcd %s", release.V36)
	story := narrator{cluster: cluster}
	if err := story.until(ctx, cluster.WaitSettled); err != nil {
		return err
	}
	writer, err := cluster.StartLoad(ctx)
	if err != nil {
		return err
	}
	say("Writing without pause, and changing the version to %s", release.V37)
	if err := cluster.SetVersion(ctx, release.V37); err != nil {
		return err
	}
	if err := story.until(ctx, cluster.WaitSettled); err != nil {
		return err
	}
	report, err := writer.Finish(ctx)
	if err != nil {
		return err
	}
	say("All %d acknowledged writes are there. The longest wait between two was %s.", report.Acknowledged, report.LongestGap.Round(time.Millisecond))
	return nil
}
