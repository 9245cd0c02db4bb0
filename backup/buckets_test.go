package backup

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/emulator"
)

func TestAnEtcdSnapshotIsStoredInGCSAndAzure(t *testing.T) {
	t.Parallel()
	s, tools := newSite(t, keep(1), "a"), agenttest.Must(filepath.Abs("../bin/tools"))
	gcs := agenttest.Must(emulator.StartGCS(s.ctx, tools, t.TempDir(), agenttest.Address()+":9000"))
	t.Cleanup(gcs.Close)
	azure := agenttest.Must(emulator.StartAzure(s.ctx, tools, t.TempDir(), agenttest.Address()+":9000"))
	t.Cleanup(azure.Close)
	s.must(s.Client.Create(s.ctx, &corev1.Secret{ObjectMeta: meta("cloud"), Data: map[string][]byte{"key.json": gcs.KeyFile, "AZURE_STORAGE_KEY": []byte(azure.Key + "\n")}}))

	for scheme, storage := range map[string]etcdv1.Storage{
		"gs": {GCS: &etcdv1.GCSStorage{Bucket: agenttest.Must(gcs.CreateBucket(s.ctx)), Prefix: "daily", Endpoint: gcs.Endpoint, CredentialsSecretName: "cloud"}},
		"azblob": {Azure: &etcdv1.AzureStorage{
			Account: azure.Account, Container: agenttest.Must(azure.CreateBucket(s.ctx)), Prefix: "daily", Endpoint: azure.Endpoint, CredentialsSecretName: "cloud",
		}},
	} {
		s.editBackup(func(b *etcdv1.Backup) { b.Storage = storage })
		for _, name := range []string{"-first", "-second"} {
			s.Expect(s.run(manual(scheme + name))).To(And(completed("Stored"), HaveField("Location", MatchRegexp("^"+scheme+"://bucket-.*/daily/ns/prod/"))))
		}
		archive := agenttest.Must(s.Stores.openOwn(s.ctx, s.etcd()))
		t.Cleanup(archive.Close)
		s.Expect(archive.List(s.ctx)).To(ConsistOf(HaveField("Name", scheme+"-second")))
	}
}
