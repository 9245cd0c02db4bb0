package stream

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plainetcd"
)

const patience = 5 * time.Minute

// site is a real etcd cluster whose changes are recorded into a folder.
type site struct {
	*WithT
	*plainetcd.Cluster
	t        *testing.T
	ctx      context.Context
	programs string

	root, folder string
	key          plainetcd.Key
	budget       Budget
	recorder     *Recorder
	stop         func()
	// watched is the member that the recorder has last chosen.
	watched atomic.Int64
}

func newSite(t *testing.T, minor string, members int) *site {
	s := &site{WithT: NewWithT(t), t: t, ctx: t.Context(), root: t.TempDir(), folder: t.TempDir(), key: agenttest.Must(plainetcd.NewKey())}
	s.SetDefaultEventuallyTimeout(patience)
	s.pointAt(s.folder)
	s.programs, _ = agenttest.Etcd(t, minor)
	s.Cluster = s.startEtcd(plainetcd.Options{Members: members})
	return s
}

func (s *site) must(err error) { s.ExpectWithOffset(1, err).NotTo(HaveOccurred()) }

func (s *site) startEtcd(o plainetcd.Options) *plainetcd.Cluster {
	o.Programs, o.Dir, o.Flags = s.programs, s.t.TempDir(), []string{"--heartbeat-interval=30", "--election-timeout=300", "--unsafe-no-fsync"}
	if o.Members > 1 {
		o.Flags = o.Flags[:2] // Without fsync, a member that is killed loses what it has acknowledged.
	}
	cluster, err := plainetcd.Start(s.ctx, o)
	s.must(err)
	s.t.Cleanup(cluster.Close)
	return cluster
}

func (s *site) open(context.Context) (*snapshot.Archive, error) {
	return snapshot.OpenFolder(s.root, "ns/etcd", 0, s.key)
}

func (s *site) archive() *snapshot.Archive {
	archive, err := s.open(s.ctx)
	s.must(err)
	s.t.Cleanup(archive.Close)
	return archive
}

// record returns once all that was written so far is stored.
func (s *site) record() {
	ctx, cancel := context.WithCancel(s.ctx)
	cluster := s.Cluster
	r := Start(ctx, Config{Interval: time.Second, Open: s.open, Budget: &s.budget, Connect: func(_ context.Context, attempt int) (*etcd.Client, error) {
		s.watched.Store(int64(attempt % len(cluster.Members)))
		return cluster.Dial(attempt), nil
	}})
	s.recorder, s.stop = r, func() { cancel(); <-r.Ended() }
	s.t.Cleanup(s.stop)
	s.awaitStored()
}

func (s *site) awaitStored() State {
	now := time.Now()
	s.EventuallyWithOffset(1, func() error {
		s.recorder.Flush()
		if state := s.recorder.State(); !state.Tip.CompleteAt.After(now) {
			return errors.Errorf("%+v", state)
		}
		return nil
	}).Should(Succeed())
	return s.recorder.State()
}

func (s *site) save(name string) {
	s.EventuallyWithOffset(1, s.Save).WithArguments(s.ctx, 0, s.archive(), name).ShouldNot(BeZero())
}

func (s *site) put(key, value string) int64 {
	reply, err := s.Put(s.ctx, key, value)
	s.must(err)
	return reply.Header.Revision
}

// download returns a file that stays open until the test ends.
func (s *site) download(target snapshot.Target) (*keyspace.File, snapshot.Chain) {
	path := filepath.Join(s.t.TempDir(), "bundle")
	chain, err := plainetcd.Download(s.ctx, s.archive(), target, path)
	s.must(err)
	file, err := keyspace.Open(path, chain.ChangeBytes())
	s.must(err)
	s.t.Cleanup(file.Close)
	return file, chain
}

// restore starts another etcd, by etcdutl, from a plain snapshot of the target.
func (s *site) restore(target snapshot.Target, flags ...string) *plainetcd.Cluster {
	file, chain := s.download(target)
	path := filepath.Join(s.t.TempDir(), "snapshot.db")
	s.must(file.WriteSnapshot(s.ctx, path, chain.Last))
	return s.startEtcd(plainetcd.Options{Members: 1, Snapshot: path, RestoreFlags: flags})
}

func (s *site) windows() []snapshot.Window {
	windows, err := s.archive().Windows(s.ctx, snapshot.OnlyAuthentic)
	s.must(err)
	return windows
}

// breakStore has every call of the store fail until the result is called.
func (s *site) breakStore() (mend func()) {
	s.pointAt(os.DevNull)
	return func() { s.pointAt(s.folder) }
}

// pointAt replaces the link through which the folder is reached, in one step.
func (s *site) pointAt(target string) {
	link := filepath.Join(s.root, "ns")
	s.must(os.Symlink(target, link+".new"))
	s.must(os.Rename(link+".new", link))
}
