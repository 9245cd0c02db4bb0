// Package aws_test applies the aws flavor to the AWS provider's own controller and webhooks, which call moto, a mock of
// AWS. No host boots there. make real-aws runs it.
package aws_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/sandbox"
)

var motoServer = flag.String("moto", "", "the path of moto_server; without it the tests are skipped")

func TestMain(m *testing.M) {
	flag.Parse()
	if *motoServer != "" {
		if err := sandbox.Enter(func() {}); err != nil {
			fmt.Fprintln(os.Stderr, "The AWS provider runs only in the lab's sandbox, from which it cannot reach AWS:", err)
			os.Exit(1)
		}
	}
	SetDefaultEventuallyTimeout(4 * time.Minute)
	SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	os.Exit(m.Run())
}

func TestAWS(t *testing.T) {
	if *motoServer == "" {
		t.Skip("make real-aws runs this")
	}
	m := startManagement(t)
	for name, test := range map[string]func(*testing.T, *management){"flavor": testFlavor, "refused subnet": testRefusedSubnet} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

// bounded gives a wait an end, so that a failure says what was awaited.
func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
