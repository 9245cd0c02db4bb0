package agent

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/pkg/errors"
)

// The calls. Status is a GET and the others are PUTs. Any reply but 200 carries a Refusal.
const (
	StatusPath  = "/v1/status"
	InstallPath = "/v1/install"
	ReachPath   = "/v1/reach"
	StartPath   = "/v1/start"
)

// The bounds of a call.
const (
	MaxHeaderBytes = 8 << 10
	// MaxRequestBytes leaves room for a whole bundle of public roots in InstallRequest.TrustedCAs.
	MaxRequestBytes = 1 << 20
	// IdleTimeout is how long an agent keeps an unused connection.
	IdleTimeout = 2 * time.Minute

	maxReplyBytes = 64 << 10
)

// Request is the body of a PUT.
type Request interface {
	InstallRequest | ReachRequest | StartRequest
}

// Refusal says why the agent did not do as asked.
type Refusal struct {
	Error string `json:"error"`
}

var (
	pinPattern     = regexp.MustCompile(`^[0-9a-f]{64}$`)
	versionPattern = regexp.MustCompile(`^([0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}([-+][0-9A-Za-z.+-]{1,40})?)?$`)
)

// parseStatus returns a Status whose every field can be stored in a Kubernetes object as it is.
func parseStatus(reply []byte) (Status, error) {
	var status Status
	if err := json.Unmarshal(reply, &status); err != nil {
		return Status{}, errors.New("the reply is not a status")
	}
	switch {
	case !pinPattern.MatchString(status.Pin):
		return Status{}, errors.New("the status has no valid pin")
	case !versionPattern.MatchString(status.Install.Version):
		return Status{}, errors.New("the status has no valid etcd version")
	case !slices.Contains([]InstallState{"", InstallRunning, InstallFailed, InstallDone}, status.Install.State),
		!slices.Contains([]EtcdState{"", EtcdRunning, EtcdStopped, EtcdDataLost}, status.Etcd.State):
		return Status{}, errors.New("the status has an unknown state")
	}
	for _, text := range []*string{
		&status.Version, &status.Install.Error, &status.Install.Warning, &status.Etcd.Error, &status.PostCommandsError,
	} {
		*text = Printable(*text)
	}
	status.Etcd.CertificateExpiry = status.Etcd.CertificateExpiry.UTC()
	if year := status.Etcd.CertificateExpiry.Year(); year < 1 || year > 9999 {
		return Status{}, errors.New("the status has no valid certificate expiry")
	}
	return status, nil
}

func parseRefusal(code int, reply []byte) error {
	var refusal Refusal
	if err := json.Unmarshal(reply, &refusal); err != nil || Printable(refusal.Error) == "" {
		return errors.Errorf("the agent answered with HTTP status %d", code)
	}
	return errors.New(Printable(refusal.Error))
}
