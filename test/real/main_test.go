// Package real_test runs the shipped Docker templates on Cluster API's Docker provider, with stock kubeadm and kubelets.
// See docs/real.md.
package real_test

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/sandbox"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/real/engine"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/real/images"
)

const (
	buildImages = "build"
	pullImages  = "pull"
)

var (
	imageSource   = flag.String("images", "", "build: make an engine and all images; pull: use your engine and the usual images")
	kubernetes    = flag.String("kubernetes", "", "the version of Kubernetes to start on and the one to upgrade to, with a space between")
	controlPlanes = flag.Int("control-planes", 1, "the number of control-plane Machines")
	hold          = flag.Bool("hold", false, "after a failure, keep everything running until Ctrl-C")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *imageSource == buildImages {
		exitOn(sandbox.Enter(func() {
			exitOn(engine.Prepare(os.Stderr))
			exitOn(images.Prepare(os.Stderr))
		}))
	}
	os.Exit(m.Run())
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "Cannot make a Docker engine and its images:", err)
		os.Exit(1)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
