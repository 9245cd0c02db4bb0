package proc

import (
	"fmt"
	"os"
	"strings"

	"github.com/pkg/errors"
)

// PeakBytes is the most memory that a process has had resident.
func PeakBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var kibibytes int64
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &kibibytes)
	}
	return kibibytes << 10, errors.Wrapf(err, "the peak memory of process %d", pid)
}
