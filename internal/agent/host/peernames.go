package host

import (
	"os"
	"regexp"
	"strings"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
)

var allowedNamesLine = regexp.MustCompile(`(?m)^ETCD_PEER_CERT_ALLOWED_CN=.*\n`)

func validatePeerNames(names []string) error {
	for _, name := range names {
		if !listItem.MatchString(name) {
			return errors.Errorf("etcd cannot take %.100q as a name", name)
		}
	}
	return nil
}

// restrictPeers has a member that accepts any peer accept only these names from its next launch. It never widens the check.
func (m *member) restrictPeers(names []string) error {
	accepted := *m.accepted.Load()
	if len(names) == 0 || len(accepted.PeerCommonNames) > 0 {
		return nil
	}
	env, err := os.ReadFile(m.options.path(envPath))
	if err != nil {
		return err
	}
	env = append(allowedNamesLine.ReplaceAll(env, nil), assignments("", [][2]string{{"ETCD_PEER_CERT_ALLOWED_CN", strings.Join(names, ",")}})...)
	if err := durable.Write(durable.File{Path: m.options.path(envPath), Mode: 0o644, Content: env}); err != nil {
		return err
	}
	accepted.PeerCommonNames = names
	if err := durable.Store(m.options.path(memberPath), accepted); err != nil {
		return err
	}
	m.remember(accepted)
	return nil
}
