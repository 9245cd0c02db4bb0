package agent

import (
	"crypto/sha256"
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// The calls. Status and Watch are GETs, and the others are PUTs. Any reply but 200 carries a Refusal.
const (
	StatusPath  = "/v1/status"
	InstallPath = "/v1/install"
	ReachPath   = "/v1/reach"
	StartPath   = "/v1/start"

	WatchPath          = "/v1/watch"
	RestartLearnerPath = "/v1/restart-learner"

	RekeyPath    = "/v1/rekey"
	RenewPath    = "/v1/renew"
	TrustPath    = "/v1/trust"
	StagePath    = "/v1/stage"
	SwitchPath   = "/v1/switch"
	RevertPath   = "/v1/revert"
	RehearsePath = "/v1/rehearse"
	FencePath    = "/v1/fence"
	ResetPath    = "/v1/reset"

	// The body of these is a file, and RequestHeader holds their request.
	RestorePath = "/v1/restore"
	// ReplayPath is RestorePath for a request with changes, which an earlier agent must not take for a snapshot.
	ReplayPath = "/v1/replay"
	DrillPath  = "/v1/drill"
	UpdatePath = "/v1/update"
)

// RequestHeader holds the JSON of a request whose body is a file.
const RequestHeader = "Etcd-Agent-Request"

// The bounds of a call.
const (
	MaxHeaderBytes = 8 << 10
	// MaxRequestBytes leaves room for a whole bundle of public roots in InstallRequest.TrustedCAs.
	MaxRequestBytes = 1 << 20
	// IdleTimeout is how long an agent keeps an unused connection.
	IdleTimeout = 2 * time.Minute
	// SilenceTimeout ends the transfer of a file that makes no progress.
	SilenceTimeout = time.Minute
	// HeartbeatInterval is how often an agent whose disk holds up such a transfer answers "102 Processing".
	HeartbeatInterval = SilenceTimeout / 4
	// MaxProgramBytes bounds the program in an update.
	MaxProgramBytes = 64 << 20
	// MaxLogLines and MaxLogLineBytes bound EtcdStatus.Log.
	MaxLogLines     = 20
	MaxLogLineBytes = 512

	maxReplyBytes = 64 << 10
	maxKeyBytes   = 2 << 10
)

// Allowance is the time that a timeout adds for work on that many bytes. It is what a disk or a link of 1 MiB/s takes.
func Allowance(bytes int64) time.Duration {
	const maxBytes = 1 << 40
	return time.Duration(min(bytes, maxBytes)>>20) * time.Second
}

// Request is the body of a PUT.
type Request interface {
	InstallRequest | ReachRequest | StartRequest | RestartLearnerRequest |
		RekeyRequest | RenewRequest | TrustRequest | StageRequest | SwitchRequest | RevertRequest | UpdateRequest |
		RehearseRequest | FenceRequest | RestoreRequest | ResetRequest | DrillRequest
}

var (
	digestPattern  = regexp.MustCompile(`^([0-9a-f]{64})?$`)
	archPattern    = regexp.MustCompile(`^[0-9a-z]{0,16}$`)
	versionPattern = regexp.MustCompile(`^([0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}([-+][0-9A-Za-z.+-]{1,40})?)?$`)
)

// parseStatus returns a Status whose every field can be stored in a Kubernetes object as it is.
func parseStatus(reply []byte) (Status, error) {
	var s Status
	if err := json.Unmarshal(reply, &s); err != nil {
		return Status{}, errors.New("the reply is not a status")
	}
	if err := s.validate(); err != nil {
		return Status{}, err
	}
	for _, text := range []*string{
		&s.Version, &s.Install.Error, &s.Install.Warning, &s.Etcd.Error, &s.PostCommandsError, &s.Program.Error,
		&s.Settings.Staging.Error, &s.Settings.Staging.Warning, &s.Settings.Cause, &s.Fence.Token, &s.Restore.Token, &s.Restore.Error,
		&s.Transfer.Token,
	} {
		*text = errtext.Printable(*text)
	}
	s.Etcd.Log = s.Etcd.Log[max(0, len(s.Etcd.Log)-MaxLogLines):]
	for i, line := range s.Etcd.Log {
		s.Etcd.Log[i] = LogLine(line)
	}
	for _, moment := range []*time.Time{&s.Etcd.CertificateExpiry, &s.Etcd.CertificateStart, &s.Fence.Modified} {
		if *moment = moment.UTC(); moment.Year() < 1 || moment.Year() > 9999 {
			return Status{}, errors.New("the status has an invalid time")
		}
	}
	return s, nil
}

func (s Status) validate() error {
	unknown := func(state InstallState) bool {
		return !slices.Contains([]InstallState{"", InstallRunning, InstallFailed, InstallDone}, state)
	}
	digests := []string{
		s.Etcd.Issuer, s.Etcd.Trust, s.Program.SHA256, s.Program.Rejected, s.Settings.Current, s.Settings.Staged, s.Settings.Reverted,
	}
	keys := [][]byte{s.Keys.Server, s.Keys.Peer, s.Keys.Client, s.Renewal.Keys.Server, s.Renewal.Keys.Peer, s.Renewal.Keys.Client}
	switch {
	case s.Pin == "", !digestPattern.MatchString(s.Pin), !digestPattern.MatchString(s.Renewal.Pin):
		return errors.New("the status has no valid pin")
	case !versionPattern.MatchString(s.Install.Version), !versionPattern.MatchString(s.Settings.Staging.Version):
		return errors.New("the status has no valid etcd version")
	case unknown(s.Install.State), unknown(s.Settings.Staging.State), unknown(s.Restore.State),
		!slices.Contains([]EtcdState{"", EtcdRunning, EtcdStopped, EtcdDataLost, EtcdFenced}, s.Etcd.State):
		return errors.New("the status has an unknown state")
	case slices.ContainsFunc(digests, func(digest string) bool { return !digestPattern.MatchString(digest) }):
		return errors.New("the status has an invalid digest")
	case slices.ContainsFunc(keys, func(key []byte) bool { return len(key) > maxKeyBytes }):
		return errors.New("the status has an oversized key")
	case !archPattern.MatchString(s.Program.Arch):
		return errors.New("the status has no valid architecture")
	case min(s.Fence.Revision, s.Restore.Revision, s.Restore.Start) < 0:
		return errors.New("the status has a negative revision")
	case s.DiskFree < 0, s.Transfer.Size < 0, s.Transfer.Received < 0, s.Transfer.Received > max(0, s.Transfer.Size-sha256.Size):
		return errors.New("the status has an invalid size")
	}
	return nil
}

// LogLine makes text fit for an entry of EtcdStatus.Log.
func LogLine(text string) string {
	return errtext.Line(text, MaxLogLineBytes)
}
