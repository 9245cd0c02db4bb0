package agent

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"

	"github.com/pkg/errors"
)

// PinnedServerName is the TLS server name by which a caller asks for the agent's own key. Any other name gets the
// one-time identity, for as long as that exists.
const PinnedServerName = "pinned.etcd-agent.invalid"

// Pin returns the pin of a public key in PKIX DER.
func Pin(publicKey []byte) string {
	sum := sha256.Sum256(publicKey)
	return hex.EncodeToString(sum[:])
}

func clientTLS(credentials Credentials, target Target) *tls.Config {
	config := &tls.Config{
		MinVersion: tls.VersionTLS13,
		// Unlike Certificates, this is sent whichever CAs the host asks for, so that a refusal tells what is wrong with it.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &credentials.Certificate, nil
		},
	}
	if target.Pin == "" {
		config.RootCAs = credentials.Roots
		config.ServerName = target.Name
		return config
	}
	// The handshake proves that the host holds the key. Issuer, names and dates add nothing to that.
	config.ServerName = PinnedServerName
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if pin := Pin(state.PeerCertificates[0].RawSubjectPublicKeyInfo); pin != target.Pin && pin != target.NextPin {
			return errors.WithMessage(ErrStranger, "its key is not the pinned one")
		}
		return nil
	}
	return config
}
