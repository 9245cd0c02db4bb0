package backup

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/events"
	certutil "k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// site is a Reconciler with a real etcd cluster and a folder. Only the API server is a model.
type site struct {
	*WithT
	*Reconciler
	ctx     context.Context
	members map[string]*realMember
}

type realMember struct {
	*clientv3.Client
	process *exec.Cmd
	id      uint64
}

func (m *realMember) kill() {
	_ = m.process.Process.Kill()
	_ = m.process.Wait()
}

func newSite(t *testing.T, backup etcdv1.Backup, names ...string) site {
	s, scheme := site{WithT: NewWithT(t), ctx: t.Context(), members: map[string]*realMember{}}, runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{corev1.AddToScheme, clusterv1.AddToScheme, etcdv1.AddToScheme} {
		s.must(add(scheme))
	}
	etcd := onSchedule("")
	backup.Storage = folder("")
	etcd.Spec.Backup, etcd.Labels = &backup, map[string]string{clusterv1.ClusterNameLabel: "workload"}
	api := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&etcdv1.EtcdSnapshot{}).
		WithObjects(etcd, &clusterv1.Cluster{ObjectMeta: meta(etcd.ClusterName())}).
		WithIndex(&etcdv1.EtcdSnapshot{}, etcdClusterField, func(o client.Object) []string {
			return []string{o.(*etcdv1.EtcdSnapshot).Spec.EtcdClusterName}
		}).Build()
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	s.Reconciler = &Reconciler{
		Client: api, APIReader: api, Recorder: &events.FakeRecorder{}, Stores: Stores{Reader: api, SnapshotDir: t.TempDir()},
		ClientTLS: func(context.Context, *etcdv1.EtcdadmCluster) (*tls.Config, error) { return config, nil },
	}
	s.startEtcd(t, config, names)
	return s
}

func (s site) startEtcd(t *testing.T, config *tls.Config, names []string) {
	programs, _ := agenttest.Etcd(t, "3.6")
	addresses, peers := map[string]string{}, []string{}
	for _, name := range names {
		addresses[name] = agenttest.Address()
		peers = append(peers, name+"=http://"+addresses[name]+":2380")
	}
	for name, address := range addresses {
		dir, clientURL, peerURL := t.TempDir(), "https://"+address+":2379", "http://"+address+":2380"
		cert, key, err := certutil.GenerateSelfSignedCertKey(address, nil, nil)
		s.must(err)
		config.RootCAs.AppendCertsFromPEM(cert)
		s.must(os.WriteFile(filepath.Join(dir, "tls.crt"), cert, 0o600))
		s.must(os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600))
		m := &realMember{process: exec.Command(filepath.Join(programs, "etcd"), "--name="+name, "--initial-cluster="+strings.Join(peers, ","),
			"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL,
			"--cert-file=tls.crt", "--key-file=tls.key", "--unsafe-no-fsync", "--log-level=error")}
		m.process.Dir, s.members[name] = dir, m
		s.must(m.process.Start())
		t.Cleanup(m.kill)
	}
	for name, m := range s.members {
		var err error
		clientURL := "https://" + addresses[name] + ":2379"
		m.Client, err = clientv3.New(clientv3.Config{Endpoints: []string{clientURL}, TLS: config, Logger: zap.NewNop()})
		s.must(err)
		t.Cleanup(func() { _ = m.Close() })
		ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
		reply, err := m.Get(ctx, "key")
		cancel()
		s.must(err)
		m.id = reply.Header.MemberId
		member := &etcdv1.EtcdMember{ObjectMeta: meta(name), Status: etcdv1.EtcdMemberStatus{
			Role: etcdv1.VoterRole, ClientURL: clientURL, MemberID: fmt.Sprintf("%x", m.id),
		}}
		member.Labels = map[string]string{etcdv1.EtcdClusterLabel: prod.Name}
		conditions.Set(member, metav1.Condition{Type: etcdv1.HealthyCondition, Status: metav1.ConditionTrue, Reason: "Healthy"})
		s.must(s.Client.Create(s.ctx, member))
	}
}

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: prod.Namespace, Name: name, UID: uuid.NewUUID()}
}

func (s site) must(err error) { s.ExpectWithOffset(1, err).NotTo(HaveOccurred()) }

func (s site) fill(member string, mebibytes int) {
	for range mebibytes {
		value := make([]byte, 1<<20)
		_, _ = rand.Read(value)
		_, err := s.members[member].Put(s.ctx, rand.Text(), string(value))
		s.must(err)
	}
}

func (s site) etcd() *etcdv1.EtcdadmCluster {
	etcd := &etcdv1.EtcdadmCluster{}
	s.must(s.Client.Get(s.ctx, prod, etcd))
	return etcd
}

func (s site) editBackup(edit func(*etcdv1.Backup)) {
	etcd := s.etcd()
	edit(etcd.Spec.Backup)
	s.must(s.Client.Update(s.ctx, etcd))
}

func (s site) setCondition(name, kind string, status metav1.ConditionStatus, reason string) {
	member := &etcdv1.EtcdMember{}
	s.must(s.Client.Get(s.ctx, client.ObjectKey{Namespace: prod.Namespace, Name: name}, member))
	conditions.Set(member, metav1.Condition{Type: kind, Status: status, Reason: reason})
	s.must(s.Client.Update(s.ctx, member))
}

// dispute takes the reason of each member's DataDiffers. With none, they agree.
func (s site) dispute(reasons map[string]string) {
	for name := range s.members {
		s.setCondition(name, etcdv1.DataDiffersCondition, conditions.BoolToStatus(reasons[name] != ""), reasons[name])
	}
}

func manual(name string) *etcdv1.EtcdSnapshot {
	return &etcdv1.EtcdSnapshot{ObjectMeta: meta(name), Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: prod.Name}}
}

func labelled(name, purpose string) *etcdv1.EtcdSnapshot {
	s := manual(name)
	s.Labels = map[string]string{etcdv1.SnapshotPurposeLabel: purpose}
	return s
}

func forSlot(slot time.Time) *etcdv1.EtcdSnapshot {
	s := scheduledSnapshot(onSchedule(""), slot)
	s.UID = uuid.NewUUID()
	return s
}

// pass does not wait between attempts.
func (s site) pass() {
	s.mu.Lock()
	for key, earlier := range s.backoffs {
		earlier.retryAt = time.Time{}
		s.backoffs[key] = earlier
	}
	s.mu.Unlock()
	_, err := s.Reconcile(s.ctx, ctrl.Request{NamespacedName: prod})
	s.must(err)
}

func (s site) statusOf(name string) etcdv1.EtcdSnapshotStatus {
	var request etcdv1.EtcdSnapshot
	s.must(s.Client.Get(s.ctx, client.ObjectKey{Namespace: prod.Namespace, Name: name}, &request))
	return request.Status
}

// run returns the status after as many passes as an EtcdSnapshot may need to end.
func (s site) run(request *etcdv1.EtcdSnapshot) etcdv1.EtcdSnapshotStatus {
	s.must(s.Client.Create(s.ctx, request))
	for i := 0; i < maxAttempts && !s.statusOf(request.Name).Phase.Ended(); i++ {
		s.pass()
	}
	return s.statusOf(request.Name)
}

func (s site) open(namespace string) *snapshot.Archive {
	archive, err := s.Stores.Open(s.ctx, namespace, folder(""), s.etcd().Spec.Backup.Encryption, prod)
	s.must(err)
	return archive
}

func (s site) storedNames() (names []string) {
	archive := s.open(prod.Namespace)
	defer archive.Close()
	all, err := archive.List(s.ctx)
	s.must(err)
	for _, d := range all {
		names = append(names, d.Name)
	}
	return names
}

func (s site) health() metav1.Condition {
	snapshots, err := s.snapshotsOf(s.ctx, prod)
	s.must(err)
	condition, _ := Health(s.etcd(), snapshots, time.Now())
	return condition
}

func in(phase etcdv1.Phase, words string) OmegaMatcher {
	return And(HaveField("Phase", phase), WithTransform(complete, HaveField("Message", MatchRegexp(words))))
}

func completed(words string) OmegaMatcher { return in(etcdv1.CompletedPhase, words) }

// restartAlone starts a member that was killed, where its peers do not reach it. It serves as a cluster of one.
func (s site) restartAlone(name string) {
	m := s.members[name]
	again := exec.Command(m.process.Path, append(m.process.Args[1:], "--force-new-cluster", "--listen-peer-urls=http://"+agenttest.Address()+":2380")...)
	again.Dir, m.process = m.process.Dir, again
	s.must(again.Start())
	ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
	defer cancel()
	_, err := m.Get(ctx, "key")
	s.must(err)
}
