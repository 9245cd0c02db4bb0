package hostconfig

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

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
		`echo "{{ ds.meta_data.hostname }}" >/etc/hostname`:                   `echo "host-a" >/etc/hostname`,
		`{{ ds.meta_data["local-ipv4"] }} {{ ds.meta_data.local_ipv4 }}`:      "192.0.2.1 192.0.2.1",
		`{{ local_hostname.split("-")[0] | upper ~ "\t\"\\\d'é" }}`:           "HOST\t\"\\\\d'é",
		`docker ps --format '{{.Names}}{{"\n"}}' >{{ local_hostname }}`:       `docker ps --format '{{.Names}}{{"\n"}}' >host-a`,
		`{{ ds.meta_data.zone | default('none', boolean=true) }}`:             "none",
		`{{ ds.meta_data.odd }}`:                                              "\"a\\b\"\n\t'é🙂' {{ x }}",
		`{"a":{{ {"b": {"c": 1 + 1}}.b.c }}}`:                                 `{"a":2}`,
		`{{ '{{' }} region }} ${#a[@]} {{ region[1:-1] }}`:                    "{{ region }} ${#a[@]} ort",
		`{{ region ~ "'%s\x1b\u0085\u2028\u00a0🙂\r{{" }}`:                     "north'%s\x1b\u0085\u2028\u00a0🙂\r{{",
		`{{ '{' }}{{ local_hostname }}{{ '{%' }} endraw %}`:                   "{host-a{% endraw %}",
		"{% raw %}{{ local_hostname }}{% endraw %}":                           "{{ local_hostname }}",
		"{% for hostname in ['a', 'b'] %}{{ hostname }}{% endfor %}":          "ab",
		"{% set local_hostname = local_hostname ~ 'b' %}{{ local_hostname }}": "host-ab",
		"{% raw %}{{ region }}{% endraw %}":                                   "{{ region }}",

		"{% for key in public_ssh_keys if key is not none %}\n{{ loop.index }}={{ key }} \r\n{% endfor %}\n": "1=k1 \r\n2=k2 \r\n",
		"{% set r = region %}{% if r == 'south' %}s{% elif r in ['north'] -%}  n  {%- else %}?{% endif %}":   "n",
	}
	for _, text := range awkwardTexts {
		expansions[text] = text
	}

	expectTexts(t, expansions, direct, reencoded)
}

func TestCloudInitGetsTextWhateverTheProviderDoes(t *testing.T) {
	const hostname = "{{ ds.meta_data.hostname }}"
	for name, texts := range map[string]map[string]string{
		"no tag":        {"{% raw %}" + hostname + "{% endraw %}": hostname, "{{ '{{' }} region }}": "{{ region }}", "{{ '{%' }} endraw %}": "{% endraw %}"},
		"the host name": {"echo " + hostname: "echo host-a", "${#a[@]} {{.Names}} {{ds.meta_data.hostname}}": "${#a[@]} {{.Names}} host-a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, text := range awkwardTexts {
				texts[text] = text
			}
			expectTexts(t, texts, direct, reencoded, withoutJinja)
		})
	}
}

// A route is what an infrastructure provider does to user data on its way to the host.
type route struct {
	name  string
	carry func(t *testing.T, userData []byte) []byte
}

var (
	direct = route{"direct", func(_ *testing.T, userData []byte) []byte { return userData }}

	// KubeVirt's provider adds a user, with this library.
	reencoded = route{"reencoded", func(t *testing.T, userData []byte) []byte {
		var document, addition yaml.Node
		must(t, yaml.Unmarshal(userData, &document))
		must(t, yaml.Unmarshal([]byte("groups:\n- added"), &addition))
		document.Content[0].Content = append(document.Content[0].Content, addition.Content[0].Content...)
		userData, err := yaml.Marshal(&document)
		must(t, err)
		return userData
	}}

	// Nutanix's provider expands one tag itself. Docker's has no Jinja either, and reads line by line.
	withoutJinja = route{"without Jinja", func(t *testing.T, userData []byte) []byte {
		for line := range bytes.Lines(userData) {
			if len(line) >= bufio.MaxScanTokenSize {
				t.Errorf("a line has %d bytes", len(line))
			}
		}
		userData = bytes.TrimPrefix(userData, []byte("## template: jinja\n"))
		return bytes.ReplaceAll(userData, []byte("{{ ds.meta_data.hostname }}"), []byte("host-a"))
	}}
)

// expectTexts puts each key in every kind of field, and wants its value on the host, or the key where Jinja has no say.
func expectTexts(t *testing.T, texts map[string]string, routes ...route) {
	t.Helper()
	var spec v1beta1.EtcdadmConfigSpec
	var want []string
	for i, text := range slices.Sorted(maps.Keys(texts)) {
		spec.PreEtcdadmCommands = append(spec.PreEtcdadmCommands, text)
		spec.Files = append(spec.Files, v1beta1.File{Path: "/a", Content: text})
		// The one text that a shield cannot keep without Jinja is a tag that the document also uses as one.
		spec.Users = append(spec.Users, v1beta1.User{Name: fmt.Sprint("u", i), Gecos: strings.ReplaceAll(text, "ds.meta_data.hostname", "region")})
		want = append(want, texts[text])
	}
	spec.PostEtcdadmCommands = spec.PreEtcdadmCommands
	userData := render(t, input(t, spec))

	for _, route := range routes {
		t.Run(route.name, func(t *testing.T) {
			t.Parallel()
			got := throughCloudInit(t, route.carry(t, userData))
			files := got.WriteFiles[len(got.WriteFiles)-len(want)-1:]
			if files[0].Content != "#!/bin/sh\nset -e\n"+strings.Join(want, "\n")+"\n" {
				t.Errorf("the post commands are %.2000q", files[0].Content)
			}
			for i, text := range spec.PreEtcdadmCommands {
				if got.RunCmd[i] != want[i] || files[i+1].Content != want[i] {
					t.Errorf("%.200q became the command %.200q and the file %.200q, want %.200q", text, got.RunCmd[i], files[i+1].Content, want[i])
				}
				if got.Users[i].Gecos != spec.Users[i].Gecos {
					t.Errorf("the gecos %.200q became %.200q", spec.Users[i].Gecos, got.Users[i].Gecos)
				}
			}
		})
	}
}
