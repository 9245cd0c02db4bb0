package v1beta1

import (
	"encoding/json"
	"testing"
)

func encode(t *testing.T, spec EtcdadmConfigSpec) string {
	t.Helper()
	text, err := json.Marshal(spec)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// A change of this JSON would replace every Machine of every cluster.
func TestEqualSpecsNormalizeToOneJSON(t *testing.T) {
	const want = `{"format":"cloud-config","cloudInitConfig":{"version":"3.6.18","etcdReleaseSHA256":"ab","installDir":"/opt/bin"}}`
	for _, spec := range []EtcdadmConfigSpec{
		{CloudInitConfig: CloudInitConfig{Version: "3.6.18", EtcdReleaseSHA256: "ab"}},
		{
			Format:          CloudConfig,
			CloudInitConfig: CloudInitConfig{Version: "v3.6.18", EtcdReleaseSHA256: "AB", InstallDir: "/opt/bin/"},
			Users:           []User{}, ExtraArgs: map[string]string{},
			Proxy: &Proxy{}, RegistryMirror: &RegistryMirror{}, NTP: &NTP{}, DiskSetup: &DiskSetup{},
		},
	} {
		if got := encode(t, spec.Normalized()); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestNormalizedIsAWholeAndSeparateCopy(t *testing.T) {
	spec := EtcdadmConfigSpec{
		Format:          CloudConfig,
		CloudInitConfig: CloudInitConfig{Version: "3.6.18", InstallDir: "/usr/bin"},
		Proxy:           &Proxy{NoProxy: []string{"a"}},
		RegistryMirror:  &RegistryMirror{CACert: "a"},
		NTP:             &NTP{Enabled: new(false)},
		DiskSetup:       &DiskSetup{Filesystems: []Filesystem{{Device: "a"}}},
	}
	before, normalized := encode(t, spec), spec.Normalized()
	if got := encode(t, normalized); got != before {
		t.Errorf("got  %s\nwant %s", got, before)
	}
	normalized.Proxy.NoProxy[0] = "b"
	if after := encode(t, spec); after != before {
		t.Errorf("the original became %s", after)
	}
}
