package bootstrap

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
)

// throughCloudInit uses cloud-init as a Python library: its Jinja, its YAML parser and its schema.
func throughCloudInit(t *testing.T, userData []byte) cloudConfig {
	t.Helper()
	const python = "/usr/bin/python3"
	if exec.Command(python, "-c", "import cloudinit, jinja2, jsonschema").Run() != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal("cloud-init's Python package must be on PYTHONPATH in CI")
		}
		t.Skip("cloud-init's Python package is not on PYTHONPATH; docs/bootstrap.md says how to unpack it")
	}
	var stderr bytes.Buffer
	command := exec.Command(python, "-B", "testdata/through_cloud_init.py")
	command.Stdin, command.Stderr = bytes.NewReader(userData), &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("cloud-init refuses the user data: %v\n%s", err, &stderr)
	}
	var config cloudConfig
	must(t, json.Unmarshal(out, &config))
	return config
}

func TestCloudInitAcceptsEveryField(t *testing.T) {
	userData := render(t, everyField(t))
	if got, want := throughCloudInit(t, userData), parse(t, userData); !reflect.DeepEqual(got, want) {
		t.Errorf("cloud-init reads %+v\nwant %+v", got, want)
	}
}

func TestCloudInitExpandsOnlyWhatWasAskedFor(t *testing.T) {
	expansions := map[string]string{
		`echo "{{ ds.meta_data.hostname }}" >/etc/hostname`:              `echo "host-a" >/etc/hostname`,
		`{{ ds.meta_data["local-ipv4"] }} {{ ds.meta_data.local_ipv4 }}`: "192.0.2.1 192.0.2.1",
		`{{ local_hostname.split("-")[0] | upper ~ "\t\"\\\d'é" }}`:      "HOST\t\"\\\\d'é",
		`docker ps --format '{{.Names}}{{"\n"}}' >{{ local_hostname }}`:  `docker ps --format '{{.Names}}{{"\n"}}' >host-a`,
		`{{ ds.meta_data.zone | default('none', boolean=true) }}`:        "none",
		`{{ ds.meta_data.odd }}`:                                         "\"a\\b\"\n\t'é🙂' {{ x }}",
		`{"a":{{ {"b": {"c": 1 + 1}}.b.c }}}`:                            `{"a":2}`,
		`{{ '{{' }} region }} ${#a[@]} {{ region[1:-1] }}`:               "{{ region }} ${#a[@]} ort",
		"{% raw %}{{ region }}{% endraw %}":                              "{{ region }}",

		"{% for key in public_ssh_keys if key is not none %}\n{{ loop.index }}={{ key }} \r\n{% endfor %}\n": "1=k1 \r\n2=k2 \r\n",
		"{% set r = region %}{% if r == 'south' %}s{% elif r in ['north'] -%}  n  {%- else %}?{% endif %}":   "n",
	}
	for _, text := range awkwardTexts {
		expansions[text] = text
	}

	var spec v1beta1.EtcdadmConfigSpec
	var want []string
	for text, expanded := range expansions {
		spec.PreEtcdadmCommands = append(spec.PreEtcdadmCommands, text)
		spec.Files = append(spec.Files, v1beta1.File{Path: "/a", Content: text})
		want = append(want, expanded)
	}
	spec.PostEtcdadmCommands = spec.PreEtcdadmCommands
	spec.Users = []v1beta1.User{{Name: "a", Gecos: "{{ region }}"}}

	got := throughCloudInit(t, render(t, input(t, spec)))
	files := got.WriteFiles[len(got.WriteFiles)-len(want)-1:]
	if files[0].Content != "#!/bin/sh\nset -e\n"+strings.Join(want, "\n")+"\n" {
		t.Errorf("the post commands are %q", files[0].Content)
	}
	for i, text := range spec.PreEtcdadmCommands {
		if got.RunCmd[i] != want[i] || files[i+1].Content != want[i] {
			t.Errorf("%q became the command %q and the file %q, want %q", text, got.RunCmd[i], files[i+1].Content, want[i])
		}
	}
	if got.Users[0].Gecos != "{{ region }}" {
		t.Errorf("gecos met Jinja, and became %q", got.Users[0].Gecos)
	}
}
