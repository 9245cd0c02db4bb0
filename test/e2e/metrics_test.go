package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func TestMetrics(t *testing.T) {
	t.Parallel()
	// Process hosts share a network, so the one member cannot listen on every address.
	metricsPort := shared.FreeAddress()
	c := draft(t, "metrics", lab.ClusterOptions{Edit: func(etcd *etcdv1.EtcdadmCluster) {
		etcd.Spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{"listen-metrics-urls": "http://" + metricsPort}
	}})
	leader := c.startManager("--leader-elect")
	scrape := func() string { return c.fetch(http.MethodGet, leader.MetricsURL, "").body }
	c.Eventually(scrape).Should(ContainSubstring("capi_etcd_operation_duration_seconds_count"))
	standby := c.startManager("--leader-elect")
	c.create(c.manifest.Objects()...)
	member := c.awaitWhole()[0]
	ofCluster := fmt.Sprintf(`etcd_cluster=%q,namespace=%q`, c.EtcdName, c.Namespace)
	ofMember := fmt.Sprintf(`etcd_cluster=%q,member=%q,namespace=%q`, c.EtcdName, member, c.Namespace)

	c.step("the leader reports its own clusters, and no other manager does", func(c cluster) {
		c.Eventually(scrape).Should(saying(
			`capi_etcd_cluster_condition{condition="Available",`+ofCluster+`,reason="Available",status="true"} 1`,
			`capi_etcd_cluster_ready_replicas{`+ofCluster+`} 1`,
			`capi_etcd_cluster_certificate_expiration_timestamp_seconds{`+ofCluster,
			`capi_etcd_cluster_last_operation_duration_seconds{`+ofCluster+`,operation="create"}`,
			`capi_etcd_operation_duration_seconds_count{operation="create"} 1`,
			`capi_etcd_member_healthy{`+ofMember+`} 1`,
			`capi_etcd_member_leader{`+ofMember+`} 1`,
			`capi_etcd_member_database_size_bytes{`+ofMember))
		c.Expect(strings.Count(scrape(), "\ncapi_etcd_cluster_info{")).To(Equal(1))
		c.Expect(c.fetch(http.MethodGet, standby.MetricsURL, "").body).To(And(ContainSubstring("go_goroutines"), Not(ContainSubstring("capi_etcd_"))))
	})

	c.step("etcd's port for metrics needs no key, and serves no data", func(c cluster) {
		const key, keyInBase64 = "/registry/secrets/a", "L3JlZ2lzdHJ5L3NlY3JldHMvYQ=="
		c.Eventually(c.put).WithArguments(c.etcdClient(), key).Should(Succeed())
		base := "http://" + metricsPort
		c.Expect(c.fetch(http.MethodGet, base+"/metrics", "").body).To(And(ContainSubstring("\netcd_server_has_leader 1"), Not(ContainSubstring(key))))
		for _, path := range []string{"/v3/kv/range", "/v3/maintenance/snapshot", "/v3/watch"} {
			c.Expect(c.fetch(http.MethodPost, base+path, `{"key":"`+keyInBase64+`"}`).status).To(Equal(http.StatusNotFound), path)
		}
		for _, path := range []string{"/v2/keys", "/debug/pprof/heap", "/debug/vars"} {
			c.Expect(c.fetch(http.MethodGet, base+path, "").status).To(Equal(http.StatusNotFound), path)
		}
		conn, err := grpc.NewClient(metricsPort, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		c.must(err)
		defer func() { _ = conn.Close() }()
		c.Expect(pb.NewKVClient(conn).Range(c.bounded(), &pb.RangeRequest{Key: []byte(key)})).Error().To(MatchError(ContainSubstring("Unavailable")))
	})

	c.step("the Service keeps the label that the ServiceMonitor selects", func(c cluster) {
		const label = "monitoring.cluster.x-k8s.io/etcd"
		update(c, c.EtcdName, func(s *corev1.Service) {
			metav1.SetMetaDataLabel(&s.ObjectMeta, label, "true")
			s.OwnerReferences = nil // so that the manager writes it again
		})
		c.Eventually(func() []metav1.OwnerReference { return read[corev1.Service](c, c.EtcdName).OwnerReferences }).ShouldNot(BeEmpty())
		service := read[corev1.Service](c, c.EtcdName)
		c.Expect(service.Labels).To(And(HaveKey(label), HaveKeyWithValue(etcdv1.EtcdClusterLabel, c.EtcdName)))
		c.Expect(service.Spec.Ports).To(ConsistOf(And(HaveField("Name", "etcd-client"), HaveField("Port", int32(2379)))))
	})

	c.step("a fault shows, and the series go with the cluster", func(c cluster) {
		c.must(c.host(member).StopEtcd())
		c.Eventually(scrape).Should(saying(`capi_etcd_member_healthy{`+ofMember+`} 0`, `capi_etcd_cluster_condition{condition="Available",`+ofCluster+`,reason="NoQuorum",status="false"} 1`))
		c.delete(c.etcd())
		c.Eventually(scrape).Should(And(ContainSubstring("capi_etcd_"), Not(ContainSubstring(c.Namespace))))
	})
}

type reply struct {
	status int
	body   string
}

func (c cluster) fetch(method, url, body string) reply {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.bounded(), method, url, strings.NewReader(body))
	c.must(err)
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	return reply{status: response.StatusCode, body: string(text)}
}
