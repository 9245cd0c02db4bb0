package main

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

func build(t *testing.T) []agent.Binary {
	dir := t.TempDir()
	cmd := exec.Command("go", "build", "-ldflags=-s -w -X main.version=v9.9.9", "-o", filepath.Join(dir, "etcd-agent-linux-"+runtime.GOARCH), ".")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("building the agent: %v\n%s", err, output)
	}
	return agenttest.Must(agent.LoadBinaries(dir))
}

func serveRelease(t *testing.T) agent.InstallRequest {
	dir, version := agenttest.Etcd(t, "3.7")
	var entries []agenttest.Entry
	for _, name := range []string{"etcd", "etcdctl", "etcdutl"} {
		entries = append(entries, agenttest.File("etcd-v"+version+"/"+name, agenttest.Must(os.ReadFile(filepath.Join(dir, name)))))
	}
	archive := agenttest.Archive(entries...)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) }))
	t.Cleanup(site.Close)
	return agent.InstallRequest{
		Version: version, InstallDir: "/opt/bin", ReleaseURL: site.URL, ReleaseSHA256: fmt.Sprintf("%x", sha256.Sum256(archive)),
		// This makes the agent load the host's roots too, as it does for a real site.
		TrustedCAs: string(agenttest.EtcdCA().Certificate()),
	}
}

func boot(t *testing.T, host *agenttest.Host) *exec.Cmd {
	cmd := exec.Command(host.Path(agent.BinaryPath), "--root", host.Root, "--listen-address", host.Address)
	cmd.Stderr = t.Output()
	agenttest.Check(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return cmd
}

func peakResidentBytes(pid int) int {
	status := agenttest.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	return 1024 * agenttest.Must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1])))
}

func onlyChild(g Gomega, pid int) int {
	var children []string
	for _, list := range agenttest.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		content, _ := os.ReadFile(list)
		children = append(children, strings.Fields(string(content))...)
	}
	g.Expect(children).To(HaveLen(1))
	return agenttest.Must(strconv.Atoi(children[0]))
}

func TestFromDeliveryToAServingMember(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	g.SetDefaultEventuallyPollingInterval(5 * time.Millisecond)
	binaries, release := build(t), serveRelease(t)
	g.Expect(exec.Command(binaries[0].Path, "--version").Output()).To(BeEquivalentTo("etcd-agent v9.9.9\n"))
	refusal, err := exec.Command(binaries[0].Path, "--root", t.TempDir(), "--listen-address=127.0.0.1:1").CombinedOutput()
	g.Expect(err).To(HaveOccurred())
	g.Expect(string(refusal)).To(ContainSubstring("--listen-address must be an IP address"))

	host := agenttest.NewHost(t, binaries...)
	delivered := host.Receive(t)
	began := time.Now()
	lap := func(step string) { t.Logf("%s after %v", step, time.Since(began).Round(time.Millisecond)) }
	g.Expect(agent.Deliver(t.Context(), transport.Direct{}, host.Address, binaries)).To(Succeed())
	<-delivered
	lap("delivered")

	process := boot(t, host).Process
	client := host.Client(t, "")
	status := func() (agent.Status, error) { return client.Status(t.Context()) }
	g.Eventually(status).Should(HaveField("Version", "v9.9.9"))
	client = host.Client(t, agenttest.Must(status()).Pin)
	g.Expect(client.Install(t.Context(), release)).To(Succeed())
	g.Eventually(status).Should(HaveField("Install", agent.InstallStatus{State: agent.InstallDone, Version: release.Version}))
	lap("installed")
	g.Expect(host.Path("/opt/bin/etcdutl")).To(BeARegularFile())

	g.Expect(client.Start(t.Context(), host.StartRequest(agenttest.Must(status()).Keys))).To(Succeed())
	lap("launched")
	g.Eventually(host.Etcdctl).WithArguments("put", "key", "value").Should(HaveSuffix("OK\n"))
	lap("written")
	for range 500 {
		g.Expect(status()).To(HaveField("Etcd.State", agent.EtcdRunning))
	}
	t.Logf("%d bytes on disk, and %d resident at the peak", binaries[0].Size, peakResidentBytes(process.Pid))
	g.Expect(peakResidentBytes(process.Pid)).To(BeNumerically("<", 25_000_000))

	// Updates leave etcd alone, whether or not they work.
	etcd, original := onlyChild(g, process.Pid), agenttest.Must(os.ReadFile(binaries[0].Path))
	update := func(program []byte) agent.Binary {
		binary := programOf(t, program)
		g.Expect(client.Update(t.Context(), binary)).To(Succeed())
		return binary
	}
	g.Expect(status()).To(HaveField("Program", agent.ProgramStatus{Arch: runtime.GOARCH, SHA256: binaries[0].SHA256}))
	misnamed := binaries[0]
	misnamed.SHA256 = strings.Repeat("0", 64)
	g.Expect(client.Update(t.Context(), misnamed)).To(MatchError(ContainSubstring("does not have the SHA-256")))
	junk := update([]byte("junk"))
	g.Expect(status()).To(HaveField("Program", And(HaveField("Rejected", junk.SHA256), HaveField("Error", ContainSubstring("exec format error")))))
	g.Expect(client.Update(t.Context(), junk)).To(MatchError(agent.ErrRefused))

	var running agent.Binary
	for _, ending := range []string{"a", "b"} {
		running = update(slices.Concat(original, []byte(ending)))
		g.Eventually(status).Should(HaveField("Program", agent.ProgramStatus{Arch: runtime.GOARCH, SHA256: running.SHA256}))
		g.Eventually(host.Path(agent.BinaryPath + ".next")).ShouldNot(BeADirectory())
	}
	g.Expect(os.ReadFile(host.Path(agent.BinaryPath))).To(HaveSuffix("b"))

	g.Expect(onlyChild(g, process.Pid)).To(Equal(etcd))
	g.Expect(host.Etcdctl("compact", "2")).To(ContainSubstring("compacted"))
	g.Eventually(os.ReadFile).WithArguments(host.Path("/var/log/etcd.log")).Should(ContainSubstring("finished scheduled compaction"))

	// The agent starts an etcd that was killed again.
	g.Expect(syscall.Kill(onlyChild(g, process.Pid), syscall.SIGKILL)).To(Succeed())
	g.Eventually(status).Should(And(HaveField("Etcd.State", agent.EtcdRunning), HaveField("Etcd.Error", ContainSubstring("killed"))))
	g.Eventually(host.Etcdctl).WithArguments("get", "key").Should(HaveSuffix("value\n"))

	// etcd dies with the agent, and returns with it.
	g.Expect(process.Kill()).To(Succeed())
	agenttest.Must(process.Wait())
	g.Eventually(func() error {
		conn, err := net.Dial("tcp", host.Endpoint(agent.ClientPort))
		if err == nil {
			_ = conn.Close()
		}
		return err
	}).Should(MatchError(syscall.ECONNREFUSED))
	second := boot(t, host)
	g.Eventually(host.Etcdctl).WithArguments("get", "key").Should(HaveSuffix("value\n"))

	// A program that ends without serving gives way to the one before it.
	crashing := update([]byte("#!/bin/sh\n[ \"$1\" = --version ] && echo etcd-agent v10.0.0"))
	g.Expect(second.Wait()).To(MatchError("exit status 1"))
	boot(t, host)
	g.Eventually(status).Should(HaveField("Program", And(HaveField("SHA256", running.SHA256), HaveField("Rejected", crashing.SHA256))))
	g.Eventually(host.Etcdctl).WithArguments("get", "key").Should(HaveSuffix("value\n"))
}

func programOf(t *testing.T, content []byte) agent.Binary {
	dir := t.TempDir()
	agenttest.Check(os.WriteFile(filepath.Join(dir, "etcd-agent-linux-"+runtime.GOARCH), content, 0o600))
	return agenttest.Must(agent.LoadBinaries(dir))[0]
}
