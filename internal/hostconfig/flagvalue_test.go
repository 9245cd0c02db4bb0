package hostconfig

import (
	"context"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func checkFlag(name, value string) error {
	return checkExtraArgs(v1beta1.EtcdadmConfigSpec{ExtraArgs: map[string]string{name: value}})
}

func TestARefusedFlagComesWithTheValueToWrite(t *testing.T) {
	for flag, advice := range map[string]string{
		"quota-backend-bytes=8Gi":                               `write "8589934592"`,
		"quota-backend-bytes=8 GiB":                             `write "8589934592"`,
		"quota-backend-bytes=8GB":                               `write "8000000000"`,
		"quota-backend-bytes=1.5Gi":                             `write "1610612736"`,
		"quota-backend-bytes=8.589934592e+09":                   `write "8589934592"`,
		"quota-backend-bytes=99999999999Ti":                     `such as "8589934592"`,
		"quota-backend-bytes=1e-2000000000":                     `such as "8589934592"`,
		"quota-backend-bytes=":                                  `such as "8589934592"`,
		"snapshot-count=10,000":                                 `write "10000"`,
		"snapshot-count=10K":                                    `write "10000"`,
		"snapshot-count=1.5":                                    `such as "1000"`,
		"snapshot-count=-1":                                     `from 0 up`,
		"heartbeat-interval=250ms":                              `write "250"`,
		"election-timeout=2.5s":                                 `write "2500"`,
		"auth-token-ttl=5m":                                     `write "300"`,
		"experimental-bootstrap-defrag-threshold-megabytes=1Gi": `write "1024"`,
		"pre-vote=yes":                                          `write "true"`,
		"enable-pprof=Off":                                      `write "false"`,
		"corrupt-check-time=1d":                                 `write "24h"`,
		"grpc-keepalive-timeout=20":                             `a unit of ms, s, m or h`,
		"auto-compaction-retention=7d":                          `write "168h"`,
	} {
		name, value, _ := strings.Cut(flag, "=")
		err := Check(v1beta1.EtcdadmConfigSpec{CloudInitConfig: v1beta1.CloudInitConfig{Version: "3.6.18"}, ExtraArgs: map[string]string{name: value}})
		if err == nil || !strings.HasPrefix(err.Error(), "extraArgs["+name+"]: ") || !strings.Contains(err.Error(), advice) {
			t.Errorf("%s: want the field and %s, got %v", flag, advice, err)
		}
	}
}

// spellings run from the narrowest miss of each type to plain text, so the first that a type refuses tells it from the others.
var spellings = []string{
	"4294967296", "-1", "1.5", "7", "5s", "true", "0", "+7", "0x10", "010", "08", "1_000", "9223372036854775808", "18446744073709551616",
	"T", "FALSE", "tRuE", "1h30m", "-5s", ".5h", "1µs", "1d", "1e3", "8Gi", " 7", "", "text",
}

type realEtcd struct {
	*testing.T
	path string
}

// run starts etcd as a joiner that knows no peer, on sockets in a folder. It ends by itself.
func (e realEtcd) run(args ...string) string {
	ctx, cancel := context.WithTimeout(e.Context(), time.Minute)
	defer cancel()
	etcd := exec.CommandContext(ctx, e.path, append([]string{
		"--name=a", "--data-dir=data", "--unsafe-no-fsync", "--initial-cluster=a=unix://localhost:1", "--initial-cluster-state=existing",
		"--listen-peer-urls=unix://localhost:1", "--initial-advertise-peer-urls=unix://localhost:1",
		"--listen-client-urls=unix://localhost:2", "--advertise-client-urls=unix://localhost:2",
	}, args...)...)
	etcd.Dir, etcd.Env = e.TempDir(), []string{}
	output, _ := etcd.CombinedOutput()
	return string(output)
}

func (e realEtcd) parses(name string, values ...string) bool {
	if name == "auto-compaction-retention" {
		return !slices.ContainsFunc(values, func(value string) bool {
			return !strings.Contains(e.run("--auto-compaction-mode=periodic", "--"+name+"="+value), "cannot fetch cluster info from peer urls")
		})
	}
	var args []string
	for _, value := range values {
		args = append(args, "--"+name+"="+value)
	}
	return strings.Contains(e.run(append(args, "--version")...), "etcd Version: ")
}

// flags are those of the help, which leaves some out, and those of the table that this etcd has.
func (e realEtcd) flags() []string {
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^\s+--([a-z0-9-]+)`).FindAllStringSubmatch(e.run("--help"), -1) {
		names = append(names, match[1])
	}
	if len(names) < 50 {
		e.Fatalf("the help has only the flags %v", names)
	}
	for name := range flagTypes {
		for _, name := range []string{name, "experimental-" + name} {
			if !slices.Contains(names, name) && !strings.Contains(e.run("--"+name+"=1", "--version"), "not defined") {
				names = append(names, name)
			}
		}
	}
	return slices.DeleteFunc(names, agent.OwnedFlag)
}

func TestFlagTypesAreThoseOfEtcd(t *testing.T) {
	unseen, triedInFull := maps.Clone(flagTypes), map[string]bool{}
	for _, minor := range []string{"3.5", "3.6", "3.7"} {
		path, err := filepath.Abs("../../bin/tools/etcd-" + minor + "/etcd")
		if err == nil {
			_, err = exec.LookPath(path)
		}
		prerequisite.Require(t, err)
		etcd := realEtcd{t, path}
		for _, name := range etcd.flags() {
			refused := slices.DeleteFunc(slices.Clone(spellings), func(value string) bool { return checkFlag(name, value) == nil })
			if len(refused) == 0 {
				if strings.Contains(etcd.run("--"+name+"=text", "--version"), "parse error") {
					t.Errorf("etcd %s takes no text for %s, and nothing is refused", minor, name)
				}
				continue
			}
			key := strings.TrimPrefix(name, "experimental-")
			delete(unseen, key)
			accepted := slices.DeleteFunc(slices.Clone(spellings), func(value string) bool { return slices.Contains(refused, value) })
			if !etcd.parses(name, append(accepted, flagTypes[key].example)...) {
				t.Errorf("etcd %s refuses one of %q for %s", minor, accepted, name)
			}
			kind := strings.Join(refused, " ")
			if triedInFull[kind] {
				refused = refused[:1]
			}
			triedInFull[kind] = true
			for _, value := range refused {
				if etcd.parses(name, value) {
					t.Errorf("etcd %s takes %s=%s, and that is refused", minor, name, value)
				}
			}
		}
	}
	if len(unseen) > 0 {
		t.Errorf("no flag of etcd was checked against %v", slices.Sorted(maps.Keys(unseen)))
	}
}

// FuzzFlagAdvice wants every value that a refusal advises to be accepted.
func FuzzFlagAdvice(f *testing.F) {
	for _, value := range spellings {
		f.Add(value)
	}
	advice := regexp.MustCompile(`(?:write|such as) "([^"]*)"$`)
	f.Fuzz(func(t *testing.T, value string) {
		for name := range flagTypes {
			if err := checkFlagValue(name, value); err != nil {
				if advised := advice.FindStringSubmatch(err.Error()); advised == nil || checkFlagValue(name, advised[1]) != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	})
}
