// Package cloudinit renders a host's description as cloud-config.
package cloudinit

import (
	"encoding/base64"
	"path"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/cloudinit/jinja"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/hostspec"
)

const jinjaRemedy = "correct the Jinja, or put what is not meant for cloud-init between {% raw %} and {% endraw %}"

// Render gives the same bytes for the same host. It fails only for a template that is not valid Jinja, with a text
// that starts with the template's field and quotes none of it.
func Render(host hostspec.Host) ([]byte, error) {
	commands, err := runCommands(host)
	if err != nil {
		return nil, err
	}
	// cloud-init stops at the first file that it cannot write, so the service's come first.
	files, err := writeFiles(slices.Concat(host.Service.AllFiles(), host.Files))
	if err != nil {
		return nil, err
	}
	return cloudConfigOf(mapping{
		{"write_files", files},
		{"runcmd", commands},
		{"users", users(host.Users)},
		{"ntp", mapping{{"enabled", optional(host.NTP.Enabled)}, {"servers", literals(host.NTP.Servers)}}},
		{"ca_certs", mapping{{"trusted", literals(host.TrustedRoots)}}},
		{"disk_setup", partitions(host.Partitions)},
		{"fs_setup", filesystems(host.Filesystems)},
		{"mounts", mounts(host.Mounts)},
	}), nil
}

func runCommands(host hostspec.Host) (sequence, error) {
	var commands sequence
	for _, command := range host.Commands {
		quoted, err := quote(command)
		if err != nil {
			return nil, err
		}
		commands = append(commands, quoted)
	}

	// cloud-init carries on after a failed entry, so the sentinel shares one entry with all that it vouches for.
	var steps []string
	for _, command := range host.Service.ActivationCommands() {
		steps = append(steps, "{ "+command+"; }")
	}
	if host.Sentinel != "" {
		steps = append(steps, "mkdir -p "+path.Dir(host.Sentinel), "echo success >"+host.Sentinel)
	}
	if len(steps) > 0 {
		commands = append(commands, literal(strings.Join(steps, " && ")))
	}
	return commands, nil
}

func writeFiles(list []hostspec.File) (sequence, error) {
	var files sequence
	for _, f := range list {
		encoding, content, err := fileContent(f)
		if err != nil {
			return nil, err
		}
		files = append(files, mapping{
			{"path", literal(f.Path)},
			{"owner", literal(f.Owner)},
			{"permissions", literal(f.Permissions)},
			{"append", boolean(f.Append).ifTrue()},
			// cloud-init writes files before it makes users and mounts disks, unless they are deferred.
			{"defer", boolean(f.Late).ifTrue()},
			{"encoding", literal(encoding)},
			{"content", content},
		})
	}
	return files, nil
}

func fileContent(f hostspec.File) (encoding string, content text, err error) {
	if f.Binary == nil {
		content, err = quote(f.Content)
		return "", content, err
	}
	encoding = "base64"
	if f.Binary.Gzip {
		encoding = "gzip+base64"
	}
	return encoding, literal(base64.StdEncoding.EncodeToString(f.Binary.Data)), nil
}

// quote parses each template on its own, so that a tag that one leaves open cannot take in the next.
func quote(t hostspec.Text) (text, error) {
	parts := make([]jinja.Text, len(t))
	for i, piece := range t {
		if piece.TemplateField == "" {
			parts[i] = jinja.Literal(piece.Value)
			continue
		}
		var err error
		if parts[i], err = jinja.Template(piece.Value); err != nil {
			return nil, errors.Errorf("%s: %v: %s", piece.TemplateField, err, jinjaRemedy)
		}
	}
	return text(jinja.Join(parts...)), nil
}
