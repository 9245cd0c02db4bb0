package agent

import "strings"

// OwnedFlags are the etcd flags that users may not set, without dashes in front. A final "*" stands for any ending.
var OwnedFlags = []string{
	// Who the member is, and where it listens and keeps its data.
	"name", "data-dir", "wal-dir",
	"advertise-client-urls", "listen-client-urls", "listen-client-http-urls", "listen-peer-urls",
	// How it finds its cluster.
	"initial-*", "discovery*",
	// Whom it trusts.
	"auto-tls", "cert-file", "key-file", "trusted-ca-file", "cipher-suites", "self-signed-cert-validity",
	"client-*", "peer-*", "experimental-peer-*",
	// What the safety of membership changes and of writes rests on.
	"force-new-cluster", "strict-reconfig-check", "max-learners", "unsafe-no-fsync",
	// What makes it ignore its configuration, or not be a member at all.
	"config-file", "proxy*", "h", "help", "version",
}

// OwnedFlag tells whether a flag's name matches OwnedFlags.
func OwnedFlag(name string) bool {
	name = strings.TrimLeft(name, "-")
	for _, owned := range OwnedFlags {
		prefix, open := strings.CutSuffix(owned, "*")
		if name == owned || open && strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}
