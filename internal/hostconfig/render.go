// Package hostconfig checks an EtcdadmConfig's spec, and turns it into what a host and its agent are given.
package hostconfig

import (
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/cloudinit"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/hostspec"
)

const (
	// MaxUserData is half of what a Secret holds, because infrastructure providers copy user data in base64.
	MaxUserData = 512 << 10
	// maxOwnUserData is the share of it that is kept for the agent's files and commands.
	maxOwnUserData = 16 << 10

	// SentinelPath is how Cluster API's infrastructure providers tell that a host has booted.
	SentinelPath = "/run/cluster-api/bootstrap-success.complete"
)

// Input is all that user data is made from.
type Input struct {
	Spec v1beta1.EtcdadmConfigSpec
	// Secrets holds the value of each contentFrom and passwdFrom.
	Secrets  map[v1beta1.SecretKey][]byte
	Identity agent.Identity
	Binaries []agent.Binary
}

// Render returns cloud-config. The same input gives the same bytes. Its errors have the form of Check's.
func Render(in Input) ([]byte, error) {
	if err := Check(in.Spec); err != nil {
		return nil, err
	}
	for _, ref := range SecretReferences(in.Spec) {
		value, found := in.Secrets[ref.SecretKey]
		if !found {
			return nil, errors.Errorf("%s: Secret %s has no key %s: add it, or name another key", ref.Field, ref.Name, ref.Key)
		}
		if err := ref.check(value); err != nil {
			return nil, errors.Wrapf(err, "%s: key %s of Secret %s", ref.Field, ref.Key, ref.Name)
		}
	}
	host, err := describe(in.Spec, in.Secrets)
	if err != nil {
		return nil, err
	}
	host.Service, host.Sentinel = agent.BootService(in.Identity, in.Binaries), SentinelPath
	return renderWithin(MaxUserData, in.Spec, host)
}

// checkUserData tries the spec's own part, without what comes from Secrets.
func checkUserData(spec v1beta1.EtcdadmConfigSpec) error {
	host, err := describe(spec, nil)
	if err == nil {
		_, err = renderWithin(MaxUserData-maxOwnUserData, spec, host)
	}
	return err
}

func renderWithin(limit int, spec v1beta1.EtcdadmConfigSpec, host hostspec.Host) ([]byte, error) {
	out, err := cloudinit.Render(host)
	if err == nil && len(out) > limit {
		return nil, errors.Errorf("%s: the user data is over its limit of %d KiB: compress large files with gzip+base64, or put them in the image",
			largestField(spec, host), MaxUserData>>10)
	}
	return out, err
}

// largestField names the field that is most worth shrinking, given a host that can be rendered.
func largestField(spec v1beta1.EtcdadmConfigSpec, host hostspec.Host) string {
	script := postScript(spec)
	var name string
	var most int
	for _, field := range []struct {
		name  string
		alone hostspec.Host
	}{
		{"files", hostspec.Host{Files: host.Files[len(script):]}},
		{"preEtcdadmCommands", hostspec.Host{Commands: host.Commands[:len(spec.PreEtcdadmCommands)]}},
		{"etcdadmInstallCommands", hostspec.Host{Commands: host.Commands[len(spec.PreEtcdadmCommands):]}},
		{"postEtcdadmCommands", hostspec.Host{Files: script}},
		{"certBundles", hostspec.Host{TrustedRoots: host.TrustedRoots}},
		{"users", hostspec.Host{Users: host.Users}},
		{"diskSetup", hostspec.Host{Filesystems: host.Filesystems}},
	} {
		if out, _ := cloudinit.Render(field.alone); len(out) > most {
			name, most = field.name, len(out)
		}
	}
	return name
}
