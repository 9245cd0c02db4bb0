package host

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"sigs.k8s.io/yaml"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// cloudConfig is all that a process host takes from its user data. Commands are left out on purpose: they would run
// on the real machine.
type cloudConfig struct {
	WriteFiles []writeFile `json:"write_files"`
}

type writeFile struct {
	Path        string `json:"path"`
	Permissions string `json:"permissions"`
	Encoding    string `json:"encoding"`
	Content     string `json:"content"`
	Append      bool   `json:"append"`
}

// applyUserData stands in for cloud-init's write_files, below root.
func applyUserData(root, hostname string, userData []byte) error {
	text, templated := strings.CutPrefix(string(userData), "## template: jinja\n")
	if templated {
		text = expand(text, hostname)
	}
	if !strings.HasPrefix(text, "#cloud-config") {
		return errors.New("the user data is not cloud-config")
	}
	var config cloudConfig
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return errors.Wrap(err, "parsing the user data")
	}
	for _, file := range config.WriteFiles {
		if err := file.write(root); err != nil {
			return errors.Wrapf(err, "writing %s from the user data", file.Path)
		}
	}
	return nil
}

var expression = regexp.MustCompile(`\{\{\s*(?:'([^'\\]*)'|"([^"\\]*)"|([\w.]+))\s*\}\}`)

// expand knows Jinja's string literals and the variables for the host's name. It leaves all else as it is.
func expand(text, hostname string) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string {
		groups := expression.FindStringSubmatch(match)
		switch groups[3] {
		case "":
			return groups[1] + groups[2]
		case "ds.meta_data.hostname", "ds.meta_data.local_hostname", "v1.local_hostname", "local_hostname":
			return hostname
		default:
			return match
		}
	})
}

func (f writeFile) write(root string) error {
	data, err := f.decode()
	if err != nil {
		return err
	}
	mode := uint64(0o644)
	if f.Permissions != "" {
		if mode, err = strconv.ParseUint(f.Permissions, 8, 32); err != nil {
			return errors.WithStack(err)
		}
	}
	path := "/" + relative(f.Path)
	if path == agent.PostCommandsPath {
		// The agent would run the user's commands on the real machine.
		path += ".skipped"
	}
	if f.Append {
		if before, err := os.ReadFile(filepath.Join(root, path)); err == nil {
			data = append(before, data...)
		}
	}
	return place(root, path, data, os.FileMode(mode).Perm())
}

func (f writeFile) decode() (data []byte, err error) {
	data = []byte(f.Content)
	if strings.HasSuffix(f.Encoding, "b64") || strings.HasSuffix(f.Encoding, "base64") {
		if data, err = base64.StdEncoding.DecodeString(f.Content); err != nil {
			return nil, errors.WithStack(err)
		}
	}
	if !strings.HasPrefix(f.Encoding, "gz") {
		return data, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	data, err = io.ReadAll(reader)
	return data, errors.WithStack(err)
}
