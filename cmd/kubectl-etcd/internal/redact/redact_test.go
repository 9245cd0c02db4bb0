package redact

import (
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Every secret has "hush" in it.
const sample = `
kind: EtcdadmCluster
metadata:
  name: prod-etcd
  labels: {cluster.x-k8s.io/cluster-name: prod, token: hush-label}
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"passwd":"hush-earlier"}', cluster.x-k8s.io/paused: "true"}
  managedFields: [{manager: hush}]
spec:
  fieldOfALaterRelease: hush-later
  machineTemplate: {failureDomains: [eu-west-1a], metadata: {annotations: {a: hush-machine}}}
  backup: {storage: {s3: {bucket: backups, endpoint: "https://key:hush-s3@s3.example"}}}
  etcdadmConfigSpec:
    cloudInitConfig: {version: 3.6.18, etcdReleaseURL: "https://mirror.example/hush-path/etcd.tar.gz?sig=hush-query"}
    users: [{name: admin, passwd: hush-passwd, gecos: hush-gecos}]
    files: [{path: /etc/hook, content: "https://hush-host.example"}, {path: /etc/env, content: "A=1\nTOKEN=hush4word\n"}]
    preEtcdadmCommands: ["curl https://hush.example", "https://hush-command.example"]
    proxy: {httpProxy: "me:hush-bare@proxy.example:3128", httpsProxy: "http://me:hush/slash@proxy.example"}
    extraArgs: {auth-token: 'jwt,key="hush"', quota-backend-bytes: "8589934592", log-level: info}
    mounts: [["//nas/share", /mnt, cifs, "password=hush-mount"]]
    bottlerocketConfig: {kernel: {anything: hush-rocket}}
status:
  conditions:
  - message: 'GET https://old:hush-old@mirror.example/hush/v1?hush: 404. Publishing https://192.0.2.1:2379,https://192.0.2.2:2379.'
  - message: '"hush4word" is not one of cloud-init''s variables; via you:hush-gone@proxy.example'
---
kind: EtcdMember
status:
  log: ['{"level":"info","msg":"Running","args":["--auth-token=jwt,key=\"hush\""]}']
---
kind: Event
message: 'etcd refuses to start: invalid value "hush-flag" for flag -cors: bad address: hush-flag. Correct extraArgs.'
---
kind: Cluster
spec: {topology: {version: v1.36.3, variables: [{name: hush-name, value: {password: hush-variable}}]}}
---
kind: ConfigMap
data: {record: '{"token":"hush","failure":{"cause":"GET https://mirror.example/?token=hush-record: 403"}}'}
`

func TestNoSecretIsLeftAndTheRestIs(t *testing.T) {
	var objects []*unstructured.Unstructured
	for document := range strings.SplitSeq(sample, "\n---\n") {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(document), &object.Object); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	Objects(objects...)
	var all string
	for _, object := range objects {
		text, err := object.MarshalJSON()
		if err != nil {
			t.Fatal(err)
		}
		all += string(text)
	}
	for _, leak := range regexp.MustCompile(`.{0,40}hush.{0,20}`).FindAllString(all, -1) {
		t.Errorf("a secret is left in %s", leak)
	}
	for _, kept := range []string{
		`cluster-name":"prod"`, `paused":"true"`, "3.6.18", "backups", "eu-west-1a", "/etc/env", "admin", "8589934592", "v1.36.3", "https://REDACTED@s3.example",
		"mirror.example/REDACTED: 404.", "https://192.0.2.1:2379,https://192.0.2.2:2379.", `level\":\"info`, "REDACTED: 403", "flag -cors. Correct",
	} {
		if !strings.Contains(all, kept) {
			t.Errorf("%s is missing from %s", kept, all)
		}
	}
}
