package hostconfig

import (
	"strings"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
)

// longAgo expires an account. cloud-init's own "inactive" is a number of days, and shadow reads day 0 as "never".
const longAgo = "1970-01-03"

func users(list []v1beta1.User, secrets map[v1beta1.SecretKey][]byte) sequence {
	var items sequence
	for _, u := range list {
		passwd := u.Passwd
		if u.PasswdFrom != nil {
			passwd = string(secrets[u.PasswdFrom.Secret])
		}
		var expiry string
		if u.Inactive {
			expiry = longAgo
		}
		items = append(items, mapping{
			{"name", literal(u.Name)},
			{"gecos", literal(u.Gecos)},
			{"groups", literal(u.Groups)},
			{"primary_group", literal(u.PrimaryGroup)},
			{"homedir", literal(u.HomeDir)},
			{"shell", literal(u.Shell)},
			{"expiredate", literal(expiry)},
			// Unlike "passwd", this also reaches an account that the image already has.
			{"hashed_passwd", literal(strings.TrimSpace(passwd))},
			{"lock_passwd", optional(u.LockPassword)},
			{"sudo", literal(u.Sudo)},
			{"ssh_authorized_keys", literals(u.SSHAuthorizedKeys)},
		})
	}
	return items
}

func ntp(n *v1beta1.NTP) mapping {
	if n == nil {
		return nil
	}
	return mapping{{"enabled", optional(n.Enabled)}, {"servers", literals(n.Servers)}}
}

// trustedRoots has an item for each certificate, as Debian's update-ca-certificates wants one in each file.
func trustedRoots(bundles []v1beta1.CertBundle) mapping {
	var roots []string
	for _, bundle := range bundles {
		roots = append(roots, splitPEM(bundle.Data)...)
	}
	return mapping{{"trusted", literals(roots)}}
}

func partitions(d *v1beta1.DiskSetup) dictionary {
	if d == nil {
		return nil
	}
	var disks dictionary
	for _, p := range d.Partitions {
		disks = append(disks, entry{p.Device, mapping{
			{"table_type", literal(p.TableType)},
			{"layout", boolean(p.Layout)},
			{"overwrite", boolean(p.Overwrite).ifTrue()},
		}})
	}
	return disks
}

func filesystems(d *v1beta1.DiskSetup) sequence {
	if d == nil {
		return nil
	}
	var items sequence
	for _, f := range d.Filesystems {
		items = append(items, mapping{
			{"device", literal(f.Device)},
			{"filesystem", literal(f.Filesystem)},
			{"label", literal(f.Label)},
			{"partition", literal(f.Partition)},
			{"overwrite", boolean(f.Overwrite).ifTrue()},
			{"replace_fs", literal(f.ReplaceFS)},
			{"extra_opts", literals(f.ExtraOpts)},
		})
	}
	return items
}

func mounts(list []v1beta1.MountPoints) sequence {
	var items sequence
	for _, m := range list {
		items = append(items, literals(m))
	}
	return items
}
