package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

const victimVariable = "PROC_TEST_VICTIM"

// TestMain plays a lab that has a child, a grandchild and a folder, if it is asked to.
func TestMain(m *testing.M) {
	parent := os.Getenv(victimVariable)
	if parent == "" {
		os.Exit(m.Run())
	}
	dir, err := TempDir(parent, "")
	if err != nil {
		panic(err)
	}
	child, err := Start(exec.Command("sh", "-c", "sleep 600 & wait"), filepath.Join(dir, "log"))
	if err != nil {
		panic(err)
	}
	fmt.Println(child.PID(), dir)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestNothingOutlivesAKilledLab(t *testing.T) {
	g := NewWithT(t)
	victim := exec.Command(os.Args[0])
	victim.Env = append(os.Environ(), victimVariable+"="+t.TempDir())
	_, err := victim.StdinPipe()
	g.Expect(err).NotTo(HaveOccurred())
	out, err := victim.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(victim.Start()).To(Succeed())
	var session int
	var dir string
	g.Expect(fmt.Fscan(out, &session, &dir)).To(Equal(2))
	g.Eventually(family, time.Minute).WithArguments(session).Should(HaveLen(2))

	g.Expect(victim.Process.Kill()).To(Succeed())
	g.Expect(victim.Wait()).NotTo(Succeed())
	g.Eventually(family, time.Minute).WithArguments(session).Should(BeEmpty())
	g.Eventually(dir, time.Minute).ShouldNot(BeADirectory())
}
