package hostconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/hostspec"
)

// describe returns the part of a host that the spec asks for.
func describe(spec v1beta1.EtcdadmConfigSpec, secrets map[v1beta1.SecretKey][]byte) (hostspec.Host, error) {
	files, err := userFiles(spec, secrets)
	if err != nil {
		return hostspec.Host{}, err
	}
	host := hostspec.Host{
		Files: slices.Concat(postScript(spec), files),
		Commands: slices.Concat(
			templates("preEtcdadmCommands", spec.PreEtcdadmCommands), templates("etcdadmInstallCommands", installCommands(spec))),
		Users: users(spec.Users, secrets),
	}
	if spec.NTP != nil {
		host.NTP = hostspec.NTP{Enabled: spec.NTP.Enabled, Servers: spec.NTP.Servers}
	}
	// Debian's update-ca-certificates wants one certificate in each file.
	for _, bundle := range spec.CertBundles {
		host.TrustedRoots = append(host.TrustedRoots, splitPEM(bundle.Data)...)
	}
	if spec.DiskSetup != nil {
		host.Partitions, host.Filesystems = partitions(spec.DiskSetup.Partitions), filesystems(spec.DiskSetup.Filesystems)
	}
	for _, mount := range spec.Mounts {
		host.Mounts = append(host.Mounts, mount)
	}
	return host, nil
}

func installCommands(spec v1beta1.EtcdadmConfigSpec) []string {
	if spec.EtcdadmBuiltin {
		return nil
	}
	return spec.EtcdadmInstallCommands
}

func templates(field string, commands []string) []hostspec.Text {
	texts := make([]hostspec.Text, len(commands))
	for i, command := range commands {
		texts[i] = hostspec.Template(fmt.Sprintf("%s[%d]", field, i), command)
	}
	return texts
}

// postScript returns the file from which the agent runs the post commands, if there are any.
func postScript(spec v1beta1.EtcdadmConfigSpec) []hostspec.File {
	if len(spec.PostEtcdadmCommands) == 0 {
		return nil
	}
	script := hostspec.Literal("#!/bin/sh\nset -e\n")
	for _, command := range templates("postEtcdadmCommands", spec.PostEtcdadmCommands) {
		script = append(append(script, command...), hostspec.Literal("\n")...)
	}
	return []hostspec.File{hostspec.RootFile(agent.PostCommandsPath, "0700", script)}
}

func users(list []v1beta1.User, secrets map[v1beta1.SecretKey][]byte) []hostspec.User {
	var accounts []hostspec.User
	for _, u := range list {
		hash := u.Passwd
		if u.PasswdFrom != nil {
			hash = string(secrets[u.PasswdFrom.Secret])
		}
		accounts = append(accounts, hostspec.User{
			Name: u.Name, Gecos: u.Gecos, HomeDir: u.HomeDir, Shell: u.Shell, PrimaryGroup: u.PrimaryGroup, Groups: u.Groups,
			PasswordHash: strings.TrimSpace(hash), LockPassword: u.LockPassword, Expired: u.Inactive,
			Sudo: u.Sudo, SSHAuthorizedKeys: u.SSHAuthorizedKeys,
		})
	}
	return accounts
}

func partitions(list []v1beta1.Partition) []hostspec.Partition {
	var tables []hostspec.Partition
	for _, p := range list {
		tables = append(tables, hostspec.Partition{Device: p.Device, TableType: p.TableType, Layout: p.Layout, Overwrite: p.Overwrite})
	}
	return tables
}

func filesystems(list []v1beta1.Filesystem) []hostspec.Filesystem {
	var made []hostspec.Filesystem
	for _, f := range list {
		made = append(made, hostspec.Filesystem{
			Device: f.Device, Partition: f.Partition, Type: f.Filesystem, Label: f.Label,
			Overwrite: f.Overwrite, Replaces: f.ReplaceFS, Options: f.ExtraOpts,
		})
	}
	return made
}
