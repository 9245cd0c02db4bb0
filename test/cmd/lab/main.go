// Command lab runs a lab with a manager until it is interrupted, for use with kubectl.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/runtime"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/sandbox"
)

func main() {
	containers := flag.Bool("containers", false, "use container hosts, which need root")
	flag.Parse()
	kind := labv1.Process
	if *containers {
		kind = labv1.Container
		lab.Isolate()
		if err := lab.ContainersAvailable(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, kind)
	stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "The lab failed:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, kind labv1.HostKind) (err error) {
	fmt.Println("Starting a management cluster: kube-apiserver, stock Cluster API and this provider")
	l, err := lab.Start(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			l.Keep()
		}
		err = kerrors.NewAggregate([]error{err, l.Close()})
	}()
	manager, err := l.StartManager(ctx)
	if err != nil {
		return err
	}
	example := filepath.Join(l.Dir, "example.yaml")
	if err := writeExample(l, kind, example); err != nil {
		return err
	}
	if err := explain(l, example); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		fmt.Println("\nCleaning up")
		return nil
	case <-manager.Done():
		return errors.Errorf("the manager has ended; see %s", manager.Log())
	}
}

func explain(l *lab.Lab, example string) error {
	next, err := l.Releases.Get(release.V37)
	if err != nil {
		return err
	}
	fmt.Print("\nThe lab is running. In another terminal:\n\n")
	if sandbox.Inside() {
		fmt.Printf("  sudo nsenter --net --target %s\n", sandbox.PID())
	}
	fmt.Printf(`  export KUBECONFIG=%s PATH=%s:$PATH
  kubectl apply -f %s
  kubectl get etcdadmclusters,etcdmembers,machines
  kubectl scale etcdadmcluster example-etcd --replicas=5
  kubectl patch etcdadmcluster example-etcd --type=merge \
    -p '{"spec":{"etcdadmConfigSpec":{"cloudInitConfig":{"version":"%s","etcdReleaseSHA256":"%s"}}}}'

The logs are in %s. Ctrl-C ends the lab and removes all that it has made.
`, l.Admin.Kubeconfig, l.Tools(), example, next.Version, next.SHA256, l.Dir)
	return nil
}

func writeExample(l *lab.Lab, kind labv1.HostKind, path string) error {
	manifest, err := l.Manifest(lab.ClusterOptions{
		Name: "example", Replicas: 3, FailureDomains: []string{"a", "b", "c"}, Host: labv1.LabMachineSpec{HostKind: kind},
	})
	if err != nil {
		return err
	}
	var text []byte
	for _, object := range manifest.Objects() {
		document, err := encode(object)
		if err != nil {
			return err
		}
		text = append(append(text, "---\n"...), document...)
	}
	return errors.WithStack(os.WriteFile(path, text, 0o644))
}

func encode(object runtime.Object) ([]byte, error) {
	kind, err := apiutil.GVKForObject(object, lab.Scheme)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	document, err := yaml.Marshal(object)
	return document, errors.WithStack(err)
}
