// Package hostconfig checks an EtcdadmConfig's spec, and turns it into what a host and its agent are given.
package hostconfig

import (
	"path"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/cloudinit/jinja"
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
	return assemble(in.Spec, in.Secrets, agentPart(in.Identity, in.Binaries), MaxUserData)
}

// part is files and commands.
type part struct{ files, commands sequence }

func agentPart(identity agent.Identity, binaries []agent.Binary) part {
	var p part
	for _, f := range agent.BootFiles(identity, binaries) {
		p.files = append(p.files, rootFile(f.Path, f.Permissions, literal(f.Content)))
	}
	// cloud-init carries on after a failed entry, so the sentinel shares one entry with all that it vouches for.
	var steps []string
	for _, command := range agent.BootCommands() {
		steps = append(steps, "{ "+command+"; }")
	}
	steps = append(steps, "mkdir -p "+path.Dir(SentinelPath), "echo success >"+SentinelPath)
	p.commands = sequence{literal(strings.Join(steps, " && "))}
	return p
}

func assemble(spec v1beta1.EtcdadmConfigSpec, secrets map[v1beta1.SecretKey][]byte, own part, limit int) ([]byte, error) {
	commands, err := commandsPart(spec)
	if err != nil {
		return nil, err
	}
	files, err := userFiles(spec, secrets)
	if err != nil {
		return nil, err
	}
	document := mapping{
		// cloud-init stops at the first file that it cannot write, so ours come first.
		{"write_files", slices.Concat(own.files, commands.files, files)},
		{"runcmd", slices.Concat(commands.commands, own.commands)},
		{"users", users(spec.Users, secrets)},
		{"ntp", ntp(spec.NTP)},
		{"ca_certs", trustedRoots(spec.CertBundles)},
		{"disk_setup", partitions(spec.DiskSetup)},
		{"fs_setup", filesystems(spec.DiskSetup)},
		{"mounts", mounts(spec.Mounts)},
	}
	out := cloudConfigOf(document)
	if len(out) > limit {
		return nil, errors.Errorf("%s: the user data is over its limit of %d KiB: compress large files with gzip+base64, or put them in the image",
			largestField(spec, files), MaxUserData>>10)
	}
	return out, nil
}

// largestField names the field that is most worth shrinking.
func largestField(spec v1beta1.EtcdadmConfigSpec, files sequence) string {
	var name string
	var most int
	for _, field := range []entry{
		{"files", files},
		{"preEtcdadmCommands", literals(spec.PreEtcdadmCommands)},
		{"etcdadmInstallCommands", literals(installCommands(spec))},
		{"postEtcdadmCommands", literals(spec.PostEtcdadmCommands)},
		{"certBundles", trustedRoots(spec.CertBundles)},
		{"users", users(spec.Users, nil)},
		{"diskSetup", filesystems(spec.DiskSetup)},
	} {
		if size := len(cloudConfigOf(field.value)); size > most {
			name, most = field.key, size
		}
	}
	return name
}

func installCommands(spec v1beta1.EtcdadmConfigSpec) []string {
	if spec.EtcdadmBuiltin {
		return nil
	}
	return spec.EtcdadmInstallCommands
}

func commandsPart(spec v1beta1.EtcdadmConfigSpec) (part, error) {
	pre, err := templates("preEtcdadmCommands", spec.PreEtcdadmCommands)
	if err != nil {
		return part{}, err
	}
	install, err := templates("etcdadmInstallCommands", installCommands(spec))
	if err != nil {
		return part{}, err
	}
	post, err := templates("postEtcdadmCommands", spec.PostEtcdadmCommands)
	if err != nil {
		return part{}, err
	}

	var p part
	for _, command := range slices.Concat(pre, install) {
		p.commands = append(p.commands, text(command))
	}
	if len(post) > 0 {
		script := []jinja.Text{jinja.Literal("#!/bin/sh\nset -e\n")}
		for _, command := range post {
			script = append(script, command, jinja.Literal("\n"))
		}
		p.files = sequence{rootFile(agent.PostCommandsPath, "0700", text(jinja.Join(script...)))}
	}
	return p, nil
}

func templates(field string, commands []string) ([]jinja.Text, error) {
	quoted := make([]jinja.Text, len(commands))
	for i, command := range commands {
		var err error
		if quoted[i], err = jinja.Template(command); err != nil {
			return nil, errors.Errorf("%s[%d]: %v: %s", field, i, err, jinjaRemedy)
		}
	}
	return quoted, nil
}

const jinjaRemedy = "correct the Jinja, or put what is not meant for cloud-init between {% raw %} and {% endraw %}"

func rootFile(path, permissions string, content text) mapping {
	return mapping{
		{"path", literal(path)},
		{"owner", literal("root:root")},
		{"permissions", literal(permissions)},
		{"content", content},
	}
}
