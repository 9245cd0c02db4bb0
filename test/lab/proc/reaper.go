package proc

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The reaper is a second copy of this program that reads a pipe. However the lab ends, the kernel closes that pipe,
// and the reaper then ends the sessions and removes the folders that it was still charged with.
const reaperName = "lab-reaper"

func init() {
	if os.Args[0] == reaperName {
		reap(os.Stdin)
		os.Exit(0)
	}
}

type charge struct {
	Session int
	Dir     string
}

type order struct {
	Charge charge
	Forget bool
}

var (
	ordersLock sync.Mutex
	orders     = sync.OnceValues(func() (*json.Encoder, error) {
		cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{reaperName}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
		pipe, err := cmd.StdinPipe()
		if err != nil {
			return nil, errors.WithStack(err)
		}
		return json.NewEncoder(pipe), errors.Wrap(cmd.Start(), "starting the reaper")
	})
)

func send(o order) error {
	encoder, err := orders()
	if err != nil {
		return err
	}
	ordersLock.Lock()
	defer ordersLock.Unlock()
	return errors.Wrap(encoder.Encode(o), "writing to the reaper")
}

func entrust(c charge) (forget func(), err error) {
	// A reaper that is gone has nothing to forget.
	return func() { _ = send(order{Charge: c, Forget: true}) }, send(order{Charge: c})
}

func reap(pipe io.Reader) {
	charges := map[charge]bool{}
	for decoder := json.NewDecoder(pipe); ; {
		var o order
		if decoder.Decode(&o) != nil {
			break
		}
		if o.Forget {
			delete(charges, o.Charge)
		} else {
			charges[o.Charge] = true
		}
	}
	for c := range charges {
		if c.Session != 0 {
			killFamily(c.Session)
		}
	}
	for c := range charges {
		if c.Dir != "" {
			_ = RemoveAll(c.Dir) // Nobody is left to tell.
		}
	}
}

// TempDir is os.MkdirTemp with RemoveAtExit.
func TempDir(parent, pattern string) (string, error) {
	dir, err := os.MkdirTemp(parent, pattern)
	if err != nil {
		return "", errors.WithStack(err)
	}
	return dir, RemoveAtExit(dir)
}

// RemoveAtExit has a folder or a cgroup removed when this program ends, however it ends.
func RemoveAtExit(dir string) error {
	_, err := entrust(charge{Dir: dir})
	return err
}

// RemoveAll removes a folder or a cgroup, and keeps trying while dying processes hold on to it.
func RemoveAll(dir string) error {
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, 10*time.Second, true,
		func(context.Context) (bool, error) {
			last = os.RemoveAll(dir)
			return last == nil, nil
		})
	if err != nil {
		return errors.WithStack(last)
	}
	return nil
}
