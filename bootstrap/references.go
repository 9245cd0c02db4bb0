package bootstrap

import (
	"fmt"
	"regexp"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
)

// passwordHash is printable ASCII without the colon, which separates the fields of /etc/shadow.
var passwordHash = regexp.MustCompile(`^\s*[!-9;-~]+\s*$`)

// secretReference is a place where the spec takes a value from a Secret.
type secretReference struct {
	v1beta1.SecretKey
	field string
	// check never quotes the value.
	check func(value []byte) error
}

func secretReferences(spec v1beta1.EtcdadmConfigSpec) []secretReference {
	var refs []secretReference
	for i, f := range spec.Files {
		if f.ContentFrom != nil {
			refs = append(refs, secretReference{
				SecretKey: f.ContentFrom.Secret,
				field:     fmt.Sprintf("files[%d].contentFrom", i),
				check:     func(value []byte) error { return checkEncoded(f.Encoding, value) },
			})
		}
	}
	for i, u := range spec.Users {
		if u.PasswdFrom != nil {
			refs = append(refs, secretReference{
				SecretKey: u.PasswdFrom.Secret,
				field:     fmt.Sprintf("users[%d].passwdFrom", i),
				check:     checkPasswordHash,
			})
		}
	}
	return refs
}

func checkPasswordHash(value []byte) error {
	if !passwordHash.Match(value) {
		return errors.New("this is not a password hash: use the output of mkpasswd or of openssl passwd -6")
	}
	return nil
}
