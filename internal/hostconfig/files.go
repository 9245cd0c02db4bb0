package hostconfig

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/hostspec"
)

// maxUnpacked bounds the work of checking a compressed file, and the memory that cloud-init needs for it.
const maxUnpacked = 16 << 20

func userFiles(spec v1beta1.EtcdadmConfigSpec, secrets map[v1beta1.SecretKey][]byte) ([]hostspec.File, error) {
	var files []hostspec.File
	late := map[string]bool{}
	for i, f := range spec.Files {
		// Writes to one path keep their order.
		name := path.Clean(f.Path)
		late[name] = late[name] || ownedByNewAccount(f, spec.Users) || onNewMount(name, spec.Mounts)
		file := hostspec.File{Path: f.Path, Owner: f.Owner, Permissions: f.Permissions, Append: f.Append, Late: late[name]}

		field := fmt.Sprintf("files[%d].content", i)
		var err error
		if f.ContentFrom == nil && f.Encoding == "" {
			file.Content = hostspec.Template(field, f.Content)
		} else if file.Binary, err = binaryContent(f, secrets); err != nil {
			return nil, errors.Wrap(err, field)
		}
		files = append(files, file)
	}
	return files, nil
}

func binaryContent(f v1beta1.File, secrets map[v1beta1.SecretKey][]byte) (*hostspec.Binary, error) {
	content := []byte(f.Content)
	if f.ContentFrom != nil {
		content = secrets[f.ContentFrom.Secret]
	}
	content, err := undoBase64(f.Encoding, content)
	if err != nil {
		return nil, err
	}
	return &hostspec.Binary{Data: content, Gzip: compressed(f.Encoding)}, nil
}

func compressed(encoding v1beta1.Encoding) bool {
	return encoding == v1beta1.Gzip || encoding == v1beta1.GzipBase64
}

func undoBase64(encoding v1beta1.Encoding, content []byte) ([]byte, error) {
	if encoding != v1beta1.Base64 && encoding != v1beta1.GzipBase64 {
		return content, nil
	}
	// YAML's folded style leaves spaces where the lines were broken.
	decoded, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(content), nil))
	if err != nil {
		return nil, errors.New("this is not base64: encode it again, or change the file's encoding")
	}
	return decoded, nil
}

// checkEncoded matters because cloud-init gives up on all later files when one does not unpack.
func checkEncoded(encoding v1beta1.Encoding, content []byte) error {
	content, err := undoBase64(encoding, content)
	if err != nil || !compressed(encoding) {
		return err
	}
	var size int64
	reader, err := gzip.NewReader(bytes.NewReader(content))
	if err == nil {
		size, err = io.Copy(io.Discard, io.LimitReader(reader, maxUnpacked+1))
	}
	if err != nil {
		return errors.New("this is not a whole gzip stream: compress it again, or change the file's encoding")
	}
	if size > maxUnpacked {
		return errors.Errorf("this unpacks to more than %d MiB: put the file in the image", maxUnpacked>>20)
	}
	return nil
}

func ownedByNewAccount(f v1beta1.File, users []v1beta1.User) bool {
	for name := range strings.SplitSeq(f.Owner, ":") {
		if name == "" || name == "root" {
			continue
		}
		if slices.ContainsFunc(users, func(u v1beta1.User) bool {
			groups := strings.Fields(strings.ReplaceAll(u.Groups, ",", " "))
			return name == u.Name || name == u.PrimaryGroup || slices.Contains(groups, name)
		}) {
			return true
		}
	}
	return false
}

func onNewMount(file string, mounts []v1beta1.MountPoints) bool {
	return slices.ContainsFunc(mounts, func(m v1beta1.MountPoints) bool { return len(m) > 1 && within(file, m[1]) })
}

// within tells whether name is dir or lies below it.
func within(name, dir string) bool {
	name, dir = path.Clean(name), path.Clean(dir)
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}
