package cloudinit

import "github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/hostspec"

// longAgo expires an account. cloud-init's own "inactive" is a number of days, and shadow reads day 0 as "never".
const longAgo = "1970-01-03"

func users(list []hostspec.User) sequence {
	var items sequence
	for _, u := range list {
		var expiry string
		if u.Expired {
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
			{"hashed_passwd", literal(u.PasswordHash)},
			{"lock_passwd", optional(u.LockPassword)},
			{"sudo", literal(u.Sudo)},
			{"ssh_authorized_keys", literals(u.SSHAuthorizedKeys)},
		})
	}
	return items
}

func partitions(list []hostspec.Partition) dictionary {
	var disks dictionary
	for _, p := range list {
		disks = append(disks, entry{p.Device, mapping{
			{"table_type", literal(p.TableType)},
			{"layout", boolean(p.Layout)},
			{"overwrite", boolean(p.Overwrite).ifTrue()},
		}})
	}
	return disks
}

func filesystems(list []hostspec.Filesystem) sequence {
	var items sequence
	for _, f := range list {
		items = append(items, mapping{
			{"device", literal(f.Device)},
			{"filesystem", literal(f.Type)},
			{"label", literal(f.Label)},
			{"partition", literal(f.Partition)},
			{"overwrite", boolean(f.Overwrite).ifTrue()},
			{"replace_fs", literal(f.Replaces)},
			{"extra_opts", literals(f.Options)},
		})
	}
	return items
}

func mounts(list [][]string) sequence {
	var items sequence
	for _, m := range list {
		items = append(items, literals(m))
	}
	return items
}
