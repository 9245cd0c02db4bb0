package snapshot

import (
	"fmt"

	"github.com/pkg/errors"
)

// ErrUnusable matches a fault that a retry cannot cure. The fault's text names the cause and the remedy.
var ErrUnusable = errors.New("unusable")

// Unusable returns an error that matches ErrUnusable and has only the given text.
func Unusable(format string, args ...any) error { return unusableError(fmt.Sprintf(format, args...)) }

type unusableError string

func (e unusableError) Error() string        { return string(e) }
func (e unusableError) Is(target error) bool { return target == ErrUnusable }

// lostError says that stored data is gone or damaged. It matches ErrUnusable.
type lostError struct{ what string }

func (e lostError) Error() string        { return e.what + ": " + chooseAnother }
func (e lostError) Is(target error) bool { return target == ErrUnusable }
