package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/creack/pty"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// kubectl is the real one, which finds the plugin on its PATH. It knows no cluster but the lab's.
func (c cluster) kubectl(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.bounded(), filepath.Join(shared.Tools(), "kubectl"), args...)
	cmd.Dir = c.t.TempDir()
	cmd.Env = []string{"KUBECONFIG=" + shared.Admin.Kubeconfig, "PATH=" + filepath.Join(shared.Checkout, "bin"), "HOME=" + cmd.Dir, "TMPDIR=" + cmd.Dir, "TERM=xterm"}
	return cmd
}

func (c cluster) plugin(args ...string) *exec.Cmd {
	return c.kubectl(slices.Concat([]string{"etcd"}, args, []string{"-n", c.Namespace})...)
}

// outcome is how a program ended.
type outcome struct {
	Stdout, Stderr string
	Code           int
}

func (c cluster) piped(cmd *exec.Cmd) outcome {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	c.must(cmd.Start())
	_ = cmd.Wait() // the exit code tells
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// succeeds returns the standard output.
func (c cluster) succeeds(cmd *exec.Cmd) string {
	c.t.Helper()
	o := c.piped(cmd)
	c.Expect(o.Code).To(BeZero(), "%v\n%s%s", cmd.Args, o.Stdout, o.Stderr)
	return o.Stdout
}

// fails expects one line on standard error, and returns the standard output.
func (c cluster) fails(cmd *exec.Cmd, code int, words ...string) string {
	c.t.Helper()
	o := c.piped(cmd)
	c.Expect(o).To(And(HaveField("Code", code), HaveField("Stderr", And(MatchRegexp(`\Aerror: .*\n\z`), saying(words...)))), "%v", cmd.Args)
	return o.Stdout
}

func decoded[T any](c cluster, cmd *exec.Cmd) (result T) {
	c.t.Helper()
	c.must(json.Unmarshal([]byte(c.succeeds(cmd)), &result))
	return result
}

// terminal is a program that runs on a pseudo-terminal.
type terminal struct {
	cluster
	cmd      *exec.Cmd
	keyboard io.Writer
	shown    *gbytes.Buffer
	closed   chan struct{}
}

func (c cluster) onTerminal(columns uint16, cmd *exec.Cmd) terminal {
	c.t.Helper()
	device, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: columns, Rows: 50})
	c.must(err)
	t := terminal{cluster: c, cmd: cmd, keyboard: device, shown: gbytes.NewBuffer(), closed: make(chan struct{})}
	go func() {
		defer close(t.closed)
		_, _ = io.Copy(t.shown, device) // it ends with an error when the program does
		_ = device.Close()
	}()
	return t
}

// answer waits until the terminal shows something new that matches, and then types.
func (t terminal) answer(pattern, keys string) {
	t.t.Helper()
	t.Eventually(t.shown).Should(gbytes.Say(pattern))
	_, err := io.WriteString(t.keyboard, keys)
	t.must(err)
}

// ends returns all that was shown.
func (t terminal) ends(code int) string {
	t.t.Helper()
	<-t.closed
	_ = t.cmd.Wait() // the exit code tells
	shown := strings.ReplaceAll(string(t.shown.Contents()), "\r\n", "\n")
	t.Expect(t.cmd.ProcessState.ExitCode()).To(Equal(code), shown)
	return shown
}

// writeManifest returns the path of a file with the objects, as a person would keep it.
func (c cluster) writeManifest(objects ...client.Object) string {
	c.t.Helper()
	var text []byte
	for _, object := range objects {
		kind, err := apiutil.GVKForObject(object, lab.Scheme)
		c.must(err)
		object.GetObjectKind().SetGroupVersionKind(kind)
		document, err := yaml.Marshal(object)
		c.must(err)
		text = slices.Concat(text, []byte("---\n"), document)
	}
	return c.writeFile(string(text))
}

func (c cluster) writeFile(text string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "manifest.yaml")
	c.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}
