package install

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/etcdlog"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

const (
	probeTimeout = 30 * time.Second
	// probeDir is a scratch directory. It is not under /tmp, so that a crash leaves one at most.
	probeDir = agent.ConfigDir + "/probe"
	// probeEnd is how etcd gives up joining when it knows no peer.
	probeEnd = "cannot fetch cluster info from peer urls"
)

func validateExtraArgs(args map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		switch {
		case !flagPattern.MatchString(name):
			return errors.Errorf("%.50q is not the name of a flag. In extraArgs, write names like quota-backend-bytes.", name)
		case agent.OwnedFlag(name):
			return errors.Errorf("The provider owns the flag %s. Remove it from extraArgs.", name)
		case strings.ContainsRune(args[name], 0):
			return errors.Errorf("The value of %s holds a NUL character. Correct extraArgs.", name)
		}
	}
	return nil
}

func extraFlags(args map[string]string) []string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(args)) {
		flags = append(flags, "--"+name+"="+args[name])
	}
	return flags
}

func cipherNames(suites string) []string {
	return strings.FieldsFunc(suites, func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) })
}

// checkHTTP2Suite covers what no rehearsal can: without such a suite, etcd exits only after it has joined.
func checkHTTP2Suite(suites string) error {
	const forRSA, forECDSA = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
	if names := cipherNames(suites); len(names) > 0 && !slices.Contains(names, forRSA) && !slices.Contains(names, forECDSA) {
		return errors.Errorf("etcd serves HTTP/2, which needs the suite %s. Add it to cipherSuites.", forRSA)
	}
	return nil
}

func cipherFlags(suites string) []string {
	names := cipherNames(suites)
	if len(names) == 0 {
		return nil
	}
	return []string{"--cipher-suites=" + strings.Join(names, ",")}
}

// checkSettings has the real binary judge the user's flags. After a failure it tries extraArgs alone, to tell which
// field is at fault.
func (a attempt) checkSettings(ctx context.Context, version string) error {
	extra, ciphers := extraFlags(loggingToStderr(a.ExtraArgs)), cipherFlags(a.CipherSuites)
	refusal := func(field string, err error) error {
		return errors.Errorf("etcd %s refuses to start: %v. Correct %s.", version, err, field)
	}
	if len(extra)+len(ciphers) == 0 {
		return nil
	}
	dir := filepath.Join(a.Root, probeDir)
	if err := emptyDir(dir); err != nil {
		return errors.Errorf("Cannot write to %s: %v. Make room on the host.", probeDir, errtext.Stable(err))
	}
	defer func() { _ = os.RemoveAll(dir) }()

	together := dryRun(ctx, a.etcd(), dir, slices.Concat(extra, ciphers))
	if together == nil {
		return checkHTTP2Suite(a.CipherSuites)
	}
	if len(extra) > 0 {
		if err := dryRun(ctx, a.etcd(), dir, extra); err != nil {
			return refusal("extraArgs", err)
		}
	}
	return refusal("cipherSuites", together)
}

// loggingToStderr keeps the user's log outputs from hiding a rehearsal's verdict.
func loggingToStderr(args map[string]string) map[string]string {
	const flag = "log-outputs"
	outputs, set := args[flag]
	if !set {
		return args
	}
	args = maps.Clone(args)
	args[flag] = outputs + ",stderr"
	if outputs == "default" || strings.Contains(outputs, "systemd/journal") {
		// Neither works beside another output.
		args[flag] = "stderr"
	}
	return args
}

// dryRun runs etcd as a joiner that knows no peer, on sockets in dir. It goes through every check of its
// configuration, many of which come long after the flags are parsed, and gives up just before it would be a member.
func dryRun(ctx context.Context, etcd, dir string, flags []string) error {
	var reason etcdlog.Reason
	err := runEtcd(ctx, etcd, dir, &reason, slices.Concat(flags, []string{
		"--name=probe", "--data-dir=data", "--unsafe-no-fsync",
		"--listen-peer-urls=unix://localhost:1", "--initial-advertise-peer-urls=unix://localhost:1",
		"--listen-client-urls=unix://localhost:2", "--advertise-client-urls=unix://localhost:2",
		"--initial-cluster=probe=unix://localhost:1", "--initial-cluster-state=existing",
	}))
	switch {
	case strings.Contains(reason.String(), probeEnd):
		return nil
	case reason.String() != "":
		return errors.New(reason.String())
	case err != nil:
		return errtext.Stable(err)
	}
	return errors.New("it exits at once")
}

func versionOf(ctx context.Context, etcd string) (string, error) {
	var output head
	if err := runEtcd(ctx, etcd, "/", &output, []string{"--version"}); err != nil {
		return "", err
	}
	var version string
	if _, err := fmt.Sscanf(string(output), "etcd Version: %s", &version); err != nil || minor(version) == "" {
		return "", errors.New("it prints no etcd version")
	}
	return version, nil
}

func runEtcd(ctx context.Context, etcd, dir string, output io.Writer, args []string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()

	cmd := exec.CommandContext(ctx, etcd, args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // etcd takes settings from its environment.
	cmd.Stdout, cmd.Stderr = output, output
	cmd.WaitDelay = time.Second
	return cmd.Run()
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const keep = 256
	*h = append(*h, p[:min(len(p), keep-len(*h))]...)
	return len(p), nil
}
