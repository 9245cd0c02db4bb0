// Command bench times create, scale, roll, repair and snapshots against their floors, and measures a cluster at rest.
// It fails if an operation does not finish or loses a write, but not if a target is missed.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	kerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

type options struct {
	runs      int
	kinds     []labv1.HostKind
	scenarios []scenario
	// sizes are those of the databases that snapshots are taken of, in MB and ascending.
	sizes []int
	// size is that of the database in the sized scenarios, in bytes.
	size  int64
	trace bool
	// release is a checkout of the last release, with its programs built, or empty.
	release string
}

func main() {
	lab.Isolate()
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	lab.Main("benchmark", func(ctx context.Context) error { return run(ctx, o) })
}

func parseFlags() (o options, err error) {
	flag.IntVar(&o.runs, "runs", 5, "How often each figure is measured.")
	flag.BoolVar(&o.trace, "trace", false, "Print a timeline of each operation, with the manager's log.")
	flag.StringVar(&o.release, "release", "", "A checkout of the last release, built, whose manager takes turns with today's.")
	hosts := flag.String("hosts", "", "Any of process and container, with commas. The default is all that can run here.")
	only := flag.String("only", "create,scale,roll,repair,dead,spare,rest,planned,snapshot,restore", "What to measure, with commas. There are also large and compare, which by default run once, on process hosts.")
	sizes := flag.String("sizes", "100,1000", "The databases that snapshots are taken of, in MB, with commas.")
	size := flag.String("size", "1GB", "The database of large and compare, from 10MB to 8GB. large needs 5.5 times as much disk, and 3 GB.")
	flag.Parse()
	if o.runs < 1 {
		return o, errors.New("-runs must be at least 1")
	}
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return o, errors.Errorf("-only: %q is not one of %s,large,compare", name, flag.Lookup("only").DefValue)
		}
		o.scenarios = append(o.scenarios, scenarios[i])
	}
	for text := range strings.SplitSeq(*sizes, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 1 || size > 2000 {
			return o, errors.Errorf("-sizes: %q is not a number from 1 to 2000, where etcd's default quota ends", text)
		}
		o.sizes = append(o.sizes, size)
	}
	slices.Sort(o.sizes)
	if o.size, err = parseSize(*size); err != nil {
		return o, err
	}
	if slices.ContainsFunc(o.scenarios, scenario.sized) {
		runs := 1
		flag.Visit(func(given *flag.Flag) {
			if given.Name == "runs" {
				runs = o.runs
			}
		})
		o.runs, *hosts = runs, cmp.Or(*hosts, "process")
	}
	o.kinds, err = parseHosts(*hosts)
	return o, err
}

func parseSize(text string) (int64, error) {
	size, err := resource.ParseQuantity(strings.TrimSuffix(text, "B"))
	if err != nil || size.CmpInt64(10e6) < 0 || size.CmpInt64(8<<30) > 0 {
		return 0, errors.Errorf("-size: %q is not a size from 10MB to 8GB", text)
	}
	return size.Value(), nil
}

func parseHosts(list string) ([]labv1.HostKind, error) {
	unavailable := lab.ContainersAvailable()
	if list == "" {
		if unavailable == nil {
			return []labv1.HostKind{labv1.Process, labv1.Container}, nil
		}
		fmt.Println("Skipping container hosts:", unavailable)
		return []labv1.HostKind{labv1.Process}, nil
	}
	var kinds []labv1.HostKind
	for name := range strings.SplitSeq(list, ",") {
		switch name {
		case "process":
			kinds = append(kinds, labv1.Process)
		case "container":
			if unavailable != nil {
				return nil, unavailable
			}
			kinds = append(kinds, labv1.Container)
		default:
			return nil, errors.Errorf("-hosts: %q is neither process nor container", name)
		}
	}
	return kinds, nil
}

// bench runs one manager, and one cluster at a time.
type bench struct {
	options
	lab *lab.Lab
	// checkout has the manager that is measured.
	checkout string
	manager  *lab.Manager
	results  results
}

func run(ctx context.Context, o options) (err error) {
	load, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return errors.WithStack(err)
	}
	lastMinute, _, _ := strings.Cut(string(load), " ")
	fmt.Printf("Starting the lab on %d cores, at a load average of %s.\n", runtime.NumCPU(), lastMinute)
	b := &bench{options: o}
	if b.lab, err = lab.Start(ctx); err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			b.lab.Keep()
		}
		err = kerrors.NewAggregate([]error{err, b.lab.Close()})
	}()
	b.checkout = b.lab.Checkout
	released := &bench{options: o, lab: b.lab, checkout: o.release}
	defer b.results.print(os.Stdout, &released.results)
	for _, kind := range o.kinds {
		for n := range o.runs {
			fmt.Printf("%s hosts, run %d of %d\n", kind, n+1, o.runs)
			if err := b.tryAll(ctx, kind); err != nil {
				return err
			}
			if o.release == "" {
				continue
			}
			fmt.Println("The same with the last release")
			if err := released.tryAll(ctx, kind); err != nil {
				return errors.WithMessage(err, "the last release")
			}
		}
	}
	return nil
}

// tryAll runs each scenario once, with a new manager.
func (b *bench) tryAll(ctx context.Context, kind labv1.HostKind) (err error) {
	if b.manager, err = b.lab.StartManagerOf(ctx, b.checkout); err != nil {
		return err
	}
	// A scenario may restart the manager. None elects a leader, so one that is left would act beside the next.
	defer func() { b.manager.Kill() }()
	for _, s := range b.scenarios {
		if err := b.try(ctx, s, kind); err != nil {
			return errors.WithMessagef(err, "%s on %s hosts", s.name, kind)
		}
	}
	return nil
}

func (b *bench) restartManager(ctx context.Context) error {
	b.manager.Stop(ctx)
	next, err := b.lab.StartManagerOf(ctx, b.checkout)
	if err != nil {
		return err
	}
	b.manager = next
	return nil
}
