package agent

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// ErrRefused matches the error of a call that the agent would refuse again, until the request or the host is changed.
// The message is the agent's own. A refusal that may pass by itself does not match.
var ErrRefused = errors.New("the agent refused")

// errUnknownCall is from an agent that is older than the call.
var errUnknownCall = errors.New("the agent answered with HTTP status 404")

// Refusal says why the agent did not do as asked.
type Refusal struct {
	Error string `json:"error"`
	// Code is empty from an agent of v0.1.0.
	Code RefusalCode `json:"code,omitempty"`
}

// RefusalCode tells whether the same request is worth repeating. One that is unknown counts as RefusalTemporary.
type RefusalCode string

// The codes of a Refusal.
const (
	RefusalFinal     RefusalCode = "Final"
	RefusalTemporary RefusalCode = "Temporary"
)

// Temporary marks an error of the agent as one that may pass by itself. It returns nil for nil.
func Temporary(err error) error {
	if err == nil {
		return nil
	}
	return temporaryError{err}
}

type temporaryError struct{ error }

func (e temporaryError) Unwrap() error { return e.error }

// RefusalFor is the reply to a call that failed with err.
func RefusalFor(err error) Refusal {
	if errors.As(err, new(temporaryError)) {
		return Refusal{Error: errtext.Printable(err.Error()), Code: RefusalTemporary}
	}
	return Refusal{Error: errtext.Printable(err.Error()), Code: RefusalFinal}
}

// uncodedTemporary is how the temporary refusals of v0.1.0 begin. The list is complete, since later agents send a code.
var uncodedTemporary = []string{
	"the transfer broke off", "the transfer was given up",
	"the agent is restarting", "the agent is not updated", "another update is under way", "context canceled",
	"etcd is not installed yet", "etcd's keys are not made yet",
	"measuring the disk", "forgetting the last restore", "discarding the last restore",
	// It was sent the rest of a transfer that a later agent on the host had begun.
	"the request names ",
}

func (r Refusal) final(status int) bool {
	if r.Code != "" {
		return r.Code == RefusalFinal
	}
	// The caller's credentials are no part of the request, and the controller renews them.
	return status != http.StatusForbidden &&
		!slices.ContainsFunc(uncodedTemporary, func(start string) bool { return strings.HasPrefix(r.Error, start) })
}

// finalRefusal is ErrRefused in the agent's words.
type finalRefusal string

func (r finalRefusal) Error() string { return string(r) }

func (finalRefusal) Is(target error) bool { return target == ErrRefused }

func parseRefusal(status int, reply []byte) error {
	var given Refusal
	switch err := json.Unmarshal(reply, &given); {
	case err != nil && status == http.StatusNotFound:
		return errUnknownCall
	case err != nil || errtext.Printable(given.Error) == "":
		return errors.Errorf("the agent answered with HTTP status %d", status)
	case given.final(status):
		return finalRefusal(errtext.Printable(given.Error))
	}
	return errors.New(errtext.Printable(given.Error))
}
