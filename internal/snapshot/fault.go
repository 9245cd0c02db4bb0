package snapshot

import (
	"fmt"
	"time"

	"github.com/pkg/errors"
)

// ErrUnusable matches a fault that a retry cannot cure. The fault's text names the cause and the remedy.
var ErrUnusable = errors.New("unusable")

// Unusable returns an error that matches ErrUnusable and has only the given text.
func Unusable(format string, args ...any) error { return unusableError(fmt.Sprintf(format, args...)) }

type unusableError string

func (e unusableError) Error() string        { return string(e) }
func (e unusableError) Is(target error) bool { return target == ErrUnusable }

// stallTimeout ends a transfer in which nothing moves. A total deadline would have to guess the size and the network.
const stallTimeout = 2 * time.Minute

var errStalled = errors.Errorf("no data moved for %s", stallTimeout)
