package snapshot

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
)

const (
	signaturesField = "signatures"
	// maxSignatures keeps a description within maxDescriptionBytes.
	maxSignatures = 64
)

// Keyring authenticates the descriptions of one cluster. A description holds its data's SHA-256, and so vouches for it.
type Keyring struct {
	// Cluster is the namespace and name of the EtcdadmCluster, with a slash between them. It is empty for a copy
	// of a folder, which may be of any cluster.
	Cluster string
	// Each key of Sign signs a new snapshot. A signature by any key of Verify is enough.
	Sign, Verify [][]byte
	// Places names where the keys were looked for.
	Places string
}

// Trust is what is known of who wrote a description.
type Trust int

const (
	// Unsigned is for a snapshot from before they were signed. Anyone who can write to the storage can make one.
	Unsigned Trust = iota
	// Unverified is for one that is signed with a key that is not known, or for another cluster.
	Unverified
	// Authentic is for one that a known key has signed for this cluster.
	Authentic
)

// signature names its key, so that a missing key is told from a forgery.
type signature struct {
	Key  string `json:"key"`
	HMAC string `json:"hmacSHA256"`
}

func mac(key, message []byte) string {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	return hex.EncodeToString(h.Sum(nil))
}

func keyID(key []byte) string { return mac(key, []byte("key"))[:16] }

// split returns what is signed: every other field, known to this release or not, sorted and without white space.
func split(text []byte) (message []byte, signatures []signature, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, nil, err
	}
	if list, signed := fields[signaturesField]; signed {
		if err := json.Unmarshal(list, &signatures); err != nil {
			return nil, nil, err
		}
	}
	delete(fields, signaturesField)
	message, err = json.Marshal(fields)
	return message, signatures, err
}

func sign[T Description | segmentHeader](k Keyring, fields T) (signatures []signature, err error) {
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	message, _, err := split(text)
	for _, key := range k.Sign[:min(len(k.Sign), maxSignatures)] {
		signatures = append(signatures, signature{Key: keyID(key), HMAC: mac(key, message)})
	}
	return signatures, err
}

// isFor takes any cluster for a keyring that names none.
func (k Keyring) isFor(cluster string) bool { return k.Cluster == "" || k.Cluster == cluster }

// marshal returns the text that is stored.
func (k Keyring) marshal(d Description) ([]byte, error) {
	signatures, err := sign(k, d)
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(struct {
		Description
		Signatures []signature `json:"signatures,omitempty"`
	}{d, signatures}, "", "  ")
	return append(text, '\n'), err
}

// unmarshal reads the text that is stored at url, under a key that tells named.
// Of a text that cannot be used, it returns only what the key tells, and a Fault.
func (k Keyring) unmarshal(text []byte, named Description, url string) Description {
	var d Description
	message, signatures, err := split(text)
	if err == nil {
		err = json.Unmarshal(message, &d)
	}
	named.Purpose = purposeByName(named.Name)
	trust, forged := k.verify(message, signatures)
	switch {
	case d.Format > descriptionFormat:
		named.Fault = fmt.Sprintf("%s has format %d, and this release reads %d: run the release that wrote it", url, d.Format, descriptionFormat)
	case forged:
		named.Fault = url + " does not match its signature, so someone has changed it: " + chooseAnother
	case err != nil || d.ID() != named.ID() || !d.plausible():
		named.Fault = url + " is damaged: " + chooseAnother
	}
	if named.Fault != "" {
		return named
	}
	if d.Trust = trust; trust == Unsigned {
		// No unsigned snapshot ever had these, and they would hide it from Latest.
		d.Purpose, d.Disputed = named.Purpose, false
	} else if !k.isFor(d.Cluster) {
		d.Trust = Unverified
	}
	return d
}

func (k Keyring) verify(message []byte, signatures []signature) (trust Trust, forged bool) {
	if len(signatures) == 0 {
		return Unsigned, false
	}
	for _, key := range k.Verify {
		id := keyID(key)
		if i := slices.IndexFunc(signatures, func(s signature) bool { return s.Key == id }); i >= 0 {
			if hmac.Equal([]byte(signatures[i].HMAC), []byte(mac(key, message))) {
				return Authentic, false
			}
			forged = true
		}
	}
	return Unverified, forged
}
