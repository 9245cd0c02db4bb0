package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"testing"
)

// Stored seals must stay valid in every later release.
func TestTheMACIsAStoredFormat(t *testing.T) {
	ca := &CA{key: must(ecdsa.ParseRawPrivateKey(elliptic.P256(), []byte("a fixed key of thirty-two bytes.")))}
	const sum = "df15533976b47753917ce95ea7b31cb22cbd1b48ff8ca3948001e9e945ed180c"
	key := must(ca.MACKey())
	if got := key.Sum("ab", "c"); got != sum || !key.Verify(sum, "ab", "c") {
		t.Errorf("got %s, want %s", got, sum)
	}
	if key.Verify(sum, "a", "bc") || key.Verify(sum, "ab", "c", "") || MACKey(nil).Verify(MACKey(nil).Sum("ab"), "ab") {
		t.Error("a sum fits other fields, or the zero key")
	}
}
