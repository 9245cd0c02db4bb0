package admission_test

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestBackupFields(t *testing.T) {
	const inFolder = "backup: {storage: {folder: {}}, "
	for fields, phrases := range map[string][]string{
		"backup: {storage: {gcs: {bucket: etcd-backups}}}":                      nil,
		"backup: {storage: {azure: {account: company, container: etcd}}}":       nil,
		"backup: {storage: {}}":                                                 {"backup.storage", "set one of"},
		"backup: {storage: {gcs: {bucket: one}, s3: {bucket: two}}}":            {"backup.storage", "set one of"},
		"backup: {storage: {gcs: {bucket: 'gs://etcd-backups'}}}":               {"gcs.bucket", "without gs://"},
		"backup: {storage: {azure: {account: evil.example/, container: etcd}}}": {"azure.account", "only the name"},
		"backup: {storage: {azure: {account: company, container: etcd/prod}}}":  {"azure.container", "put the rest in prefix"},

		inFolder + "continuous: {}, drill: {schedule: '@daily'}}": nil,
		inFolder + "continuous: {intervalSeconds: 0}}":            {"continuous.intervalSeconds", "1"},
		inFolder + "continuous: {intervalSeconds: 301}}":          {"continuous.intervalSeconds", "300"},
		inFolder + "drill: {}}":                                   {"drill.schedule"},
		inFolder + "drill: {schedule: nightly}}":                  {"drill.schedule", "0 3 * * *"},

		inFolder + "}, initialSnapshot: {time: '2027-01-05T09:30:00Z'}": nil,
		inFolder + "}, initialSnapshot: {name: '', revision: 5}":        nil,
		inFolder + "}, initialSnapshot: {name: a, revision: 5}":         {"initialSnapshot", "at most one"},
	} {
		t.Run(fields, func(t *testing.T) {
			expectVerdict(t, api.Create(t.Context(), etcdCluster(t, "default", "a", minimal+", "+fields), client.DryRunAll), phrases...)
		})
	}
}

func TestRestoreSources(t *testing.T) {
	for source, phrases := range map[string][]string{
		"type: PointInTime, time: '2027-01-05T09:30:00.5+01:00'":       nil,
		"type: PointInTime, revision: 81234":                           nil,
		"type: PointInTime":                                            {"source", "either time or revision"},
		"type: PointInTime, revision: 5, time: '2027-01-05T09:30:00Z'": {"source", "either time or revision"},
		"type: Latest, revision: 5":                                    {"source", "with no other"},
		"type: PointInTime, revision: 0":                               {"source.revision"},
		"type: PointInTime, time: '2027-01-05 09:30'":                  {"source.time", "date-time"},
	} {
		t.Run(source, func(t *testing.T) {
			restore := object(t, `{apiVersion: etcdcluster.cluster.x-k8s.io/v1beta1, kind: EtcdRestore, metadata: {name: a, namespace: default},
				spec: {etcdClusterName: a, source: {`+source+`}}}`)
			expectVerdict(t, api.Create(t.Context(), restore, client.DryRunAll), phrases...)
		})
	}
}
