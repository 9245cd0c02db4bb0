package pki

import (
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"

	"github.com/pkg/errors"
)

// MACKey authenticates stored values. Its derivation and its input are a stored format.
type MACKey []byte

// MACKey derives a key from the CA's private key, so that it is kept, moved and replaced with the CA.
func (ca *CA) MACKey() (MACKey, error) {
	der, err := x509.MarshalPKCS8PrivateKey(ca.key)
	if err != nil {
		return nil, errors.Wrap(err, "encoding the CA's key")
	}
	key, err := hkdf.Key(sha256.New, der, nil, "cluster-api-provider-etcd seal", sha256.Size)
	return key, errors.Wrap(err, "deriving a key from the CA's")
}

// Sum is the HMAC-SHA-256 of the fields, in hex. Each comes after its length, so that no text can move between them.
func (k MACKey) Sum(fields ...string) string {
	mac := hmac.New(sha256.New, k)
	for _, field := range fields {
		mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(field))))
		mac.Write([]byte(field))
	}
	return hex.EncodeToString(mac.Sum(nil))
}

// Verify is false for the zero key, with which anyone could make a sum.
func (k MACKey) Verify(sum string, fields ...string) bool {
	return len(k) > 0 && hmac.Equal([]byte(sum), []byte(k.Sum(fields...)))
}
