package main

import (
	"context"
	"net/url"
	"os"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/screen"
)

const (
	// shortestPause is the least time between two looks, and longestPause the most.
	shortestPause = 250 * time.Millisecond
	longestPause  = 10 * time.Second
	// outageLimit is how long an API server that has answered may be away. It may run on the etcd that is changing.
	outageLimit = time.Minute
)

// source is a set of objects whose changes call for another look.
type source struct {
	kind    schema.GroupVersionKind
	options []client.ListOption
}

func (m *management) named(kind schema.GroupVersionKind, name string) source {
	return source{kind, []client.ListOption{client.InNamespace(m.namespace), client.MatchingFields{"metadata.name": name}}}
}

// follow looks at once, and again after each change, until look is done or fails. Watches only bring the next look
// forward, so nothing is missed when one breaks or is not allowed.
func (m *management) follow(ctx context.Context, look func(context.Context) (done bool, err error), sources ...source) error {
	if done, err := look(ctx); done || err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	for _, s := range sources {
		go wait.UntilWithContext(ctx, func(ctx context.Context) { m.signalChanges(ctx, s, changed) }, 2*time.Second)
	}
	var awaySince time.Time
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
			time.Sleep(shortestPause)
		case <-time.After(longestPause):
		}
		done, err := look(ctx)
		switch {
		case ctx.Err() != nil || !passing(err):
			if awaySince = (time.Time{}); done || err != nil {
				return err
			}
		case awaySince.IsZero():
			awaySince = time.Now()
			screen.On(os.Stderr).Line(screen.Warning.Say("The management cluster does not answer. Trying for a minute."))
		case time.Since(awaySince) > outageLimit:
			return err
		}
	}
}

func (m *management) signalChanges(ctx context.Context, s source, changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	defer signal()
	watch, err := m.watcher.Watch(ctx, metadataList(s.kind), s.options...)
	if err != nil {
		return
	}
	defer watch.Stop()
	for range watch.ResultChan() {
		signal()
	}
}

func passing(err error) bool {
	var request *url.Error
	return errors.As(err, &request) || utilnet.IsProbableEOF(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsTooManyRequests(err)
}

// progress is how a command waits for the controller, and tells what it is doing meanwhile.
type progress struct {
	*format
	wait    bool
	timeout time.Duration

	began time.Time
	last  string
}

func progressFlags(command *cobra.Command) *progress {
	p := &progress{format: outputFlag(command)}
	command.Flags().BoolVar(&p.wait, "wait", true, "Show the progress until the end")
	command.Flags().DurationVar(&p.timeout, "timeout", 0, "Stop waiting after this long, such as 30m; the default is never")
	return p
}

// tell writes a line, unless it is the same as the last.
func (p *progress) tell(text screen.Text) {
	if p.began.IsZero() {
		p.began = time.Now()
	}
	if text.Value != p.last {
		p.last = text.Value
		p.narration().Item(screen.Plain.Say("%6s  ", time.Since(p.began).Round(time.Second)).Value, text)
	}
}

// await is follow under --wait and --timeout. Giving up stops only the waiting.
func (p *progress) await(ctx context.Context, m *management, look func(context.Context) (bool, error), sources ...source) error {
	if !p.wait {
		return nil
	}
	bounded := ctx
	if p.timeout != 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, p.timeout)
		defer cancel()
	}
	switch err := m.follow(bounded, look, sources...); {
	case err == nil || bounded.Err() == nil:
		return err
	case ctx.Err() != nil:
		return fail(exitInterrupted, "interrupted; the controller goes on")
	}
	return fail(exitTimeout, "not finished after %s; the controller goes on", p.timeout)
}
