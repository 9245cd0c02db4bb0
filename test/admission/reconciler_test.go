package admission_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
)

// site is a namespace with the Cluster "prod", its agent CA, and a reconciler whose writes are recorded.
type site struct {
	t          *testing.T
	namespace  string
	cluster    *clusterv1.Cluster
	caKey      []byte
	reconciler *bootstrap.Reconciler
	config     *rest.Config

	mutex  sync.Mutex
	writes []string
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newSite(t *testing.T) *site {
	t.Parallel()
	return newSerialSite(t)
}

func newSerialSite(t *testing.T) *site {
	s := &site{t: t, namespace: newNamespace(t), config: rest.CopyConfig(server)}
	s.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if _, resource, _ := strings.Cut(r.URL.Path, s.namespace+"/"); r.Method != http.MethodGet {
				s.mutex.Lock()
				s.writes = append(s.writes, r.Method+" "+resource)
				s.mutex.Unlock()
			}
			return next.RoundTrip(r)
		})
	})
	recorded, err := client.New(s.config, client.Options{Scheme: scheme, Mapper: api.RESTMapper()})
	must(t, err)
	s.reconciler = &bootstrap.Reconciler{
		Client: recorded, APIReader: recorded,
		Binaries: []agent.Binary{{Arch: "amd64", SHA256: strings.Repeat("ab", 32), Size: 1}},
	}

	s.cluster = &clusterv1.Cluster{ObjectMeta: s.named("prod"), Spec: clusterv1.ClusterSpec{Paused: new(false)}}
	s.create(s.cluster)
	ca, err := pki.NewAgentCA("prod", time.Now())
	must(t, err)
	s.caKey = ca.Key
	s.create(&corev1.Secret{
		ObjectMeta: s.named(bootstrap.AgentCASecretName("prod")),
		Data:       map[string][]byte{"tls.crt": ca.Certificate, "tls.key": ca.Key},
	})
	return s
}

// startManager runs the reconciler with its cache and its watches until the test ends.
func (s *site) startManager() {
	manager, err := ctrl.NewManager(s.config, ctrl.Options{
		Scheme:  scheme,
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{s.namespace: {}}},
	})
	must(s.t, err)
	s.reconciler.Client = manager.GetClient()
	must(s.t, s.reconciler.SetupWithManager(s.t.Context(), manager, controller.Options{SkipNameValidation: new(true)}))
	stopped := make(chan error)
	go func(ctx context.Context) { stopped <- manager.Start(ctx) }(s.t.Context())
	s.t.Cleanup(func() { must(s.t, <-stopped) })
}

func (s *site) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: "prod"}}
}

func (s *site) create(o client.Object) {
	s.t.Helper()
	must(s.t, api.Create(s.t.Context(), o))
}

func (s *site) newConfig() *bootstrapv1.EtcdadmConfig {
	return &bootstrapv1.EtcdadmConfig{
		ObjectMeta: s.named("prod-etcd-a"),
		Spec:       bootstrapv1.EtcdadmConfigSpec{CloudInitConfig: bootstrapv1.CloudInitConfig{Version: "3.6.18"}},
	}
}

func (s *site) createMachine(config *bootstrapv1.EtcdadmConfig) {
	s.create(&clusterv1.Machine{ObjectMeta: s.named(config.Name), Spec: clusterv1.MachineSpec{
		ClusterName: "prod",
		Bootstrap: clusterv1.Bootstrap{
			ConfigRef:      clusterv1.ContractVersionedObjectReference{APIGroup: bootstrapv1.GroupVersion.Group, Kind: "EtcdadmConfig", Name: config.Name},
			DataSecretName: &config.Name,
		},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "LabMachine", Name: config.Name},
	}})
}

// expectPass reconciles once, and wants exactly these writes.
func (s *site) expectPass(config *bootstrapv1.EtcdadmConfig, writes ...string) ctrl.Result {
	s.t.Helper()
	s.writes = nil
	result, err := s.reconciler.Reconcile(s.t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(config)})
	must(s.t, err)
	if got, want := strings.Join(s.writes, ", "), strings.Join(writes, ", "); got != want {
		s.t.Errorf("wrote [%s], want [%s]", got, want)
	}
	return result
}

// condition reads the config again, and returns "status reason: message".
func (s *site) condition(config *bootstrapv1.EtcdadmConfig, kind string) string {
	config.Status = bootstrapv1.EtcdadmConfigStatus{}
	must(s.t, api.Get(s.t.Context(), client.ObjectKeyFromObject(config), config))
	c := meta.FindStatusCondition(config.Status.Conditions, kind)
	if c == nil {
		return "absent"
	}
	return string(c.Status) + " " + c.Reason + ": " + c.Message
}

func (s *site) await(config *bootstrapv1.EtcdadmConfig, kind, pattern string) {
	s.t.Helper()
	gomega.NewWithT(s.t).Eventually(func() string { return s.condition(config, kind) }, 20*time.Second, 20*time.Millisecond).
		Should(gomega.MatchRegexp(pattern))
}

func (s *site) dataSecret(config *bootstrapv1.EtcdadmConfig) *corev1.Secret {
	s.t.Helper()
	secret := &corev1.Secret{}
	must(s.t, api.Get(s.t.Context(), client.ObjectKeyFromObject(config), secret))
	return secret
}

const (
	createSecret = "POST secrets"
	adoptSecret  = "PATCH secrets/prod-etcd-a"
	writeStatus  = "PATCH etcdadmconfigs/prod-etcd-a/status"
	ready        = "^True Ready"
)

func TestReadyInOnePassThenQuiet(t *testing.T) {
	s, g := newSite(t), gomega.NewWithT(t)
	config := s.newConfig()
	s.create(config)
	g.Expect(s.expectPass(config, createSecret, writeStatus)).To(gomega.BeZero())
	s.await(config, "Ready", ready)
	s.await(config, "Paused", "^False NotPaused")
	g.Expect(config.Status.DataSecretName).To(gomega.Equal(config.Name))
	g.Expect(config.Status.Initialization.DataSecretCreated).To(gomega.HaveValue(gomega.BeTrue()))

	secret := s.dataSecret(config)
	g.Expect(metav1.IsControlledBy(secret, config)).To(gomega.BeTrue())
	g.Expect(secret.Labels).To(gomega.Equal(map[string]string{clusterv1.ClusterNameLabel: "prod"}))
	g.Expect(secret.Type).To(gomega.Equal(clusterv1.ClusterSecretType))
	g.Expect(string(secret.Data["format"])).To(gomega.Equal("cloud-config"))
	value := string(secret.Data["value"])
	g.Expect(value).To(gomega.HavePrefix("#cloud-config\n"))
	g.Expect(strings.Count(value, "BEGIN PRIVATE KEY")).To(gomega.Equal(1))
	g.Expect(value).NotTo(gomega.ContainSubstring(strings.Split(string(s.caKey), "\n")[2]))
	s.expectPass(config)

	must(t, api.Patch(t.Context(), config, mergePatch(`{"spec":{"preEtcdadmCommands":["date"]}}`)))
	s.expectPass(config, writeStatus)
	must(t, api.Status().Patch(t.Context(), config, mergePatch(`{"status":null}`)))
	s.expectPass(config, writeStatus)
	s.await(config, "Ready", ready)
}

func TestAnExistingSecretIsNeverReplaced(t *testing.T) {
	stale := []metav1.OwnerReference{{
		APIVersion: bootstrapv1.GroupVersion.String(), Kind: "EtcdadmConfig", Name: "prod-etcd-a", UID: "earlier", Controller: new(true),
	}}
	for name, c := range map[string]struct {
		owners  []metav1.OwnerReference
		kind    corev1.SecretType
		machine bool
		adopted bool
	}{
		"restored without owners":     {kind: clusterv1.ClusterSecretType, adopted: true},
		"restored with a stale owner": {kind: clusterv1.ClusterSecretType, owners: stale, machine: true, adopted: true},
		"left by an earlier config":   {kind: clusterv1.ClusterSecretType, owners: stale},
		"a user's own":                {kind: corev1.SecretTypeOpaque},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			config := s.newConfig()
			const first = "write_files: [{path: " + agent.CAPath + "}]"
			secret := &corev1.Secret{ObjectMeta: s.named(config.Name), Type: c.kind, Data: map[string][]byte{"value": []byte(first)}}
			secret.OwnerReferences = c.owners
			s.create(secret)
			s.create(config)
			if c.machine {
				s.createMachine(config)
			}
			if c.adopted {
				s.expectPass(config, adoptSecret, writeStatus)
				s.await(config, "Ready", ready)
			} else {
				s.expectPass(config, writeStatus)
				s.await(config, "Ready", "^False DataSecretConflict: Secret prod-etcd-a .*delete")
			}
			s.expectPass(config)
			if secret = s.dataSecret(config); string(secret.Data["value"]) != first || metav1.IsControlledBy(secret, config) != c.adopted {
				t.Errorf("got %q, owned by %v", secret.Data["value"], secret.OwnerReferences)
			}
		})
	}
}

func TestAHostThatBootedGetsNoSecondIdentity(t *testing.T) {
	s := newSite(t)
	config := s.newConfig()
	s.create(config)
	s.createMachine(config)
	s.expectPass(config, writeStatus)
	s.await(config, "Ready", ready)
}

func TestAnInvalidSpecIsReportedOnce(t *testing.T) {
	s := newSite(t)
	config := s.newConfig()
	config.Spec.Files = []bootstrapv1.File{{Path: agent.CAPath}}
	s.create(config)
	if result := s.expectPass(config, writeStatus); !result.IsZero() {
		t.Errorf("retries with %+v, though only a new spec can help", result)
	}
	s.await(config, "Ready", `^False InvalidSpec: spec\.files\[0\]\.path: .*use another path`)
	s.expectPass(config)
}

func TestSecretsThatComeLate(t *testing.T) {
	s := newSite(t)
	config := s.newConfig()
	config.Spec.Files = []bootstrapv1.File{{
		Path: "/etc/motd", ContentFrom: &bootstrapv1.SecretSource{Secret: bootstrapv1.SecretKey{Name: "texts", Key: "motd"}},
	}}
	s.create(config)
	s.expectPass(config, writeStatus)
	s.await(config, "Ready", `^False SecretUnusable: spec\.files\[0\]\.contentFrom: Secret texts does not exist: create it`)
	s.expectPass(config)

	texts := &corev1.Secret{ObjectMeta: s.named("texts")}
	s.create(texts)
	s.startManager()
	s.await(config, "Ready", `^False SecretUnusable: spec\.files\[0\]\.contentFrom: Secret texts has no key motd: add it`)
	must(t, api.Patch(t.Context(), texts, mergePatch(`{"data":{"motd":"aGVsbG8="}}`)))
	s.await(config, "Ready", ready)
	gomega.NewWithT(t).Expect(string(s.dataSecret(config).Data["value"])).To(gomega.ContainSubstring("aGVsbG8="))
}

func TestAnUnusableAgentCA(t *testing.T) {
	s := newSite(t)
	config := s.newConfig()
	s.create(config)
	ca := &corev1.Secret{ObjectMeta: s.named("prod-etcd-agent-ca")}
	must(t, api.Patch(t.Context(), ca, mergePatch(`{"data":{"tls.key":null}}`)))
	s.expectPass(config, writeStatus)
	s.await(config, "Ready", "^False SecretUnusable: Secret prod-etcd-agent-ca: tls.key is not PEM")
	must(t, api.Delete(t.Context(), ca))
	s.expectPass(config, writeStatus)
	s.await(config, "Ready", "^False SecretUnusable: Secret prod-etcd-agent-ca does not exist")
}

func TestFollowsTheClusterAndBothPauses(t *testing.T) {
	s := newSite(t)
	must(t, api.Delete(t.Context(), s.cluster))
	config := s.newConfig()
	s.create(config)
	s.startManager()
	s.await(config, "Ready", "^False WaitingForCluster: Cluster prod does not exist")

	cluster := &clusterv1.Cluster{ObjectMeta: s.named("prod"), Spec: clusterv1.ClusterSpec{Paused: new(true)}}
	s.create(cluster)
	s.await(config, "Paused", "^True Paused")
	if err := api.Get(t.Context(), client.ObjectKeyFromObject(config), &corev1.Secret{}); !apierrors.IsNotFound(err) {
		t.Errorf("want no user data while paused, got %v", err)
	}
	must(t, api.Patch(t.Context(), cluster, mergePatch(`{"spec":{"paused":false}}`)))
	s.await(config, "Ready", ready)

	must(t, api.Patch(t.Context(), config, mergePatch(`{"metadata":{"annotations":{"cluster.x-k8s.io/paused":""}}}`)))
	s.await(config, "Paused", "^True Paused")
	s.await(config, "Ready", ready)
}

func TestWatchFilter(t *testing.T) {
	s := newSite(t)
	s.reconciler.WatchFilterValue = "blue"
	config := s.newConfig()
	s.create(config)
	s.expectPass(config)
	must(t, api.Patch(t.Context(), config, mergePatch(`{"metadata":{"labels":{"cluster.x-k8s.io/watch-filter":"blue"}}}`)))
	s.expectPass(config, createSecret, writeStatus)
}
