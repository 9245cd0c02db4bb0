package install

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

// script is an etcd that can only tell its version.
func script(version string) []byte {
	return []byte("#!/bin/sh\necho 'etcd Version: " + version + "'\n")
}

func releaseOf(version string) []byte {
	return agenttest.Archive(
		agenttest.Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: "./etcd/"}},
		agenttest.File("./etcd/README.md", []byte("read me")),
		agenttest.File("./etcd/etcd", script(version)),
		agenttest.File("./etcd/etcdctl", []byte("etcdctl")),
	)
}

func release3618() []byte { return releaseOf("3.6.18") }

func sumOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// world is a host, and a site that holds the official releases under /official.
type world struct {
	*WithT
	t       *testing.T
	options Options
	site    *httptest.Server

	mu    sync.Mutex
	files map[string][]byte
	asked []string
}

func newWorld(t *testing.T) *world {
	w := &world{WithT: NewWithT(t), t: t, files: map[string][]byte{}}
	w.site = httptest.NewServer(w)
	t.Cleanup(w.site.Close)
	w.options = Options{Root: t.TempDir(), OfficialURL: w.site.URL + "/official"}
	return w
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = append(w.asked, r.URL.Path)
	if content, ok := w.files[r.URL.Path]; ok {
		_, _ = out.Write(content)
		return
	}
	http.NotFound(out, r)
}

func (w *world) publish(path string, content []byte) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.files[path] = content
	return w.site.URL + path
}

func (w *world) requests() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.asked
}

func (w *world) bake(path string, content []byte) {
	path = filepath.Join(w.options.Root, path)
	w.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
	w.Expect(os.WriteFile(path, content, 0o755)).To(Succeed())
}

func (w *world) cache(version string) {
	w.bake(filepath.Join(cacheDir, "v"+version, archiveName(version)), releaseOf(version))
}

func (w *world) open() *Installer {
	installer := agenttest.Must(Open(w.options))
	w.t.Cleanup(installer.Close)
	return installer
}

// install returns the outcome of the first attempt.
func (w *world) install(request agent.InstallRequest) agent.InstallStatus {
	installer := w.open()
	defer installer.Close()
	w.Expect(installer.Accept(request)).To(Succeed())
	w.Eventually(installer.Status, "30s", "2ms").ShouldNot(HaveField("State", agent.InstallRunning))
	return installer.Status()
}

func (w *world) installed() []string {
	var names []string
	entries, _ := os.ReadDir(filepath.Join(w.options.Root, "opt/bin"))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func request(url, sum string) agent.InstallRequest {
	return agent.InstallRequest{Version: "3.6.18", InstallDir: "/opt/bin", ReleaseURL: url, ReleaseSHA256: sum}
}

func done(version string) agent.InstallStatus {
	return agent.InstallStatus{State: agent.InstallDone, Version: version}
}

func TestTheImageComesFirst(t *testing.T) {
	w := newWorld(t)
	w.bake("/opt/bin/etcd", script("3.6.18"))
	w.cache("3.6.18")
	w.Expect(w.install(request("", ""))).To(Equal(done("3.6.18")))
	w.Expect(w.installed()).To(ConsistOf("etcd"))

	w.bake("/opt/bin/etcd", script("3.6.1"))
	w.Expect(w.install(request(w.site.URL, ""))).To(Equal(done("3.6.18")))
	w.Expect(w.installed()).To(ConsistOf("etcd", "etcdctl"))
	w.Expect(w.requests()).To(BeEmpty())
}

func TestACacheWithAnotherChecksumIsPassedOver(t *testing.T) {
	w := newWorld(t)
	w.cache("3.6.18")
	archive := releaseOf("3.6.20")
	w.Expect(w.install(request(w.publish("/e.tar.gz", archive), strings.ToUpper(sumOf(archive))))).To(Equal(done("3.6.20")))
}

func TestOfficialReleaseIsCheckedAgainstItsSums(t *testing.T) {
	for _, path := range []string{"", "/official", "/official/v3.6.18/" + archiveName("3.6.18")} {
		w := newWorld(t)
		r := request("", "")
		if path != "" {
			r.ReleaseURL = w.site.URL + path
		}
		w.bake("/opt/bin/etcd", script("3.6.1"))
		w.publish("/official/v3.6.18/SHA256SUMS", fmt.Appendf(nil, "%s  other.zip\n%s  %s\n", sumOf(nil), sumOf(release3618()), archiveName("3.6.18")))
		w.publish("/official/v3.6.18/"+archiveName("3.6.18"), releaseOf("3.6.17"))
		w.Expect(w.install(r).Error).To(ContainSubstring("does not match the release's SHA256SUMS"))

		w.publish("/official/v3.6.18/"+archiveName("3.6.18"), release3618())
		w.Eventually(w.open().Status, "30s", "2ms").Should(Equal(done("3.6.18")))
	}
}

func TestABaseURLWithoutChecksumWarns(t *testing.T) {
	w := newWorld(t)
	w.publish("/mirror/v3.6.18/"+archiveName("3.6.18"), release3618())
	status := w.install(request(w.site.URL+"/mirror/?token=secret", ""))
	w.Expect(status.State).To(Equal(agent.InstallDone))
	w.Expect(status.Warning).To(And(ContainSubstring("Set cloudInitConfig.etcdReleaseSHA256."), Not(ContainSubstring("secret"))))
	w.Expect(w.open().Status()).To(Equal(status), "after a restart")
	w.Expect(w.requests()).To(HaveLen(1))
}

func TestAirGappedImage(t *testing.T) {
	w := newWorld(t)
	w.bake("/opt/bin/etcd", script("3.5.37"))
	w.Expect(w.install(request("", "")).Error).To(ContainSubstring("the image's etcd is 3.5.37, not 3.6.x. Correct cloudInitConfig.version"))

	w = newWorld(t)
	w.site.Close()
	w.bake("/opt/bin/etcd", script("3.6.12"))
	w.Expect(w.install(request("", ""))).To(And(HaveField("Version", "3.6.12"), HaveField("Warning", ContainSubstring("the image's etcd 3.6.12"))))

	w = newWorld(t)
	for _, version := range []string{"3.6.9", "3.6.12", "3.7.15"} {
		w.cache(version)
	}
	w.Expect(w.install(request("", ""))).To(And(HaveField("Version", "3.6.12"), HaveField("Warning", Not(BeEmpty()))))
}

func TestAGivenURLIsTheOnlySiteAndIsRetried(t *testing.T) {
	w := newWorld(t)
	w.bake("/opt/bin/etcd", script("3.6.12"))
	installer := w.open()
	url := strings.Replace(w.site.URL, "//", "//user:secret@", 1) + "/e.tar.gz?signature=secret"
	w.Expect(installer.Accept(request(url, sumOf(release3618())))).To(Succeed())
	w.Eventually(installer.Status, "30s").Should(Equal(agent.InstallStatus{
		State: agent.InstallFailed, Error: "GET " + w.site.URL + "/e.tar.gz: 404 Not Found. Correct cloudInitConfig.etcdReleaseURL.",
	}))
	_, err := installer.Command()
	w.Expect(err).To(HaveOccurred())

	w.publish("/e.tar.gz", release3618())
	w.Eventually(installer.Status, "30s").Should(Equal(done("3.6.18")))
	w.Expect(w.requests()).To(HaveEach("/e.tar.gz"))
}

func TestBadArchivesInstallNothing(t *testing.T) {
	archives := badArchives()
	archives["holds etcd 3.7.5, not 3.6.x"] = releaseOf("3.7.5")
	archives["does not run: exec format error"] = agenttest.Archive(agenttest.File("top/etcd", []byte("\x7fELF")))
	for want, archive := range archives {
		w := newWorld(t)
		status := w.install(request(w.publish("/e.tar.gz", archive), sumOf(archive)))
		w.Expect(status.Error).To(And(ContainSubstring(want), ContainSubstring("cloudInitConfig.etcdReleaseURL")))
		w.Expect(w.installed()).To(BeEmpty(), want)
	}
}

func TestNothingRunsBeforeTheChecksumMatches(t *testing.T) {
	w := newWorld(t)
	trace := filepath.Join(t.TempDir(), "ran")
	archive := agenttest.Archive(agenttest.File("top/etcd", append(script("3.6.18"), "touch "+trace...)))
	status := w.install(request(w.publish("/e.tar.gz", archive), sumOf(nil)))
	w.Expect(status.Error).To(And(ContainSubstring(sumOf(archive)), ContainSubstring("Correct cloudInitConfig.etcdReleaseSHA256")))
	w.Expect(w.installed()).To(BeEmpty())
	w.Expect(trace).NotTo(BeAnExistingFile())
}

func TestBadRequestsNameTheirField(t *testing.T) {
	for want, spoil := range map[string]func(*agent.InstallRequest){
		"Correct cloudInitConfig.version.":           func(r *agent.InstallRequest) { r.Version = "../3.6" },
		"Correct cloudInitConfig.etcdReleaseSHA256.": func(r *agent.InstallRequest) { r.ReleaseSHA256 = "abc" },
		"Correct cloudInitConfig.etcdReleaseURL.":    func(r *agent.InstallRequest) { r.ReleaseURL = "ftp://user:secret@127.0.0.1" },
		"Correct cloudInitConfig.installDir.":        func(r *agent.InstallRequest) { r.InstallDir = "bin" },
		"correct cloudInitConfig.installDir.":        func(r *agent.InstallRequest) { r.InstallDir = recordPath + "/bin" },
		"Correct proxy.httpsProxy.":                  func(r *agent.InstallRequest) { r.Proxy.HTTPS = "http://user:secret@127.0.0.1:port" },
		"Correct certBundles":                        func(r *agent.InstallRequest) { r.TrustedCAs = "junk" },
		"owns the flag data-dir. Remove it":          func(r *agent.InstallRequest) { r.ExtraArgs = map[string]string{"data-dir": "/x"} },
		"is not the name of a flag":                  func(r *agent.InstallRequest) { r.ExtraArgs = map[string]string{"name=x": ""} },
	} {
		w := newWorld(t)
		r := request(w.publish("/e.tar.gz", release3618()), "")
		spoil(&r)
		w.Expect(w.install(r).Error).To(And(ContainSubstring(want), Not(ContainSubstring("secret"))))
	}
}

func TestDownloadUsesTheProxy(t *testing.T) {
	w := newWorld(t)
	w.publish("/e.tar.gz", release3618())
	r := request("http://mirror.invalid/e.tar.gz", sumOf(release3618()))
	r.Proxy.HTTP = "http://user:secret@" + agenttest.Address() + ":3128"
	w.Expect(w.install(r).Error).To(And(ContainSubstring("proxy"), ContainSubstring("connection refused"), Not(ContainSubstring("secret"))))

	r.Proxy.HTTP = w.site.URL
	w.Expect(w.install(r)).To(Equal(done("3.6.18")))
}

func TestDownloadTrustsTheGivenCAs(t *testing.T) {
	w := newWorld(t)
	w.publish("/e.tar.gz", release3618())
	secure := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/plain.tar.gz" {
			http.Redirect(out, r, w.site.URL+"/e.tar.gz", http.StatusFound)
			return
		}
		w.ServeHTTP(out, r)
	}))
	defer secure.Close()

	r := request(secure.URL+"/plain.tar.gz", sumOf(release3618()))
	w.Expect(w.install(r).Error).To(ContainSubstring("certBundles"))
	r.TrustedCAs = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	w.Expect(w.install(r).Error).To(ContainSubstring("redirected from https to http"))
	r.ReleaseURL = secure.URL + "/e.tar.gz"
	w.Expect(w.install(r)).To(Equal(done("3.6.18")))
}

func TestTheRealBinaryJudgesTheSettings(t *testing.T) {
	const good = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
	for _, minor := range agenttest.Minors {
		dir, version := agenttest.Etcd(t, minor)
		for _, c := range []struct{ flag, value, ciphers, want string }{
			{"quota-backend-bytes", "8589934592", good + ", TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", ""},
			{"log-outputs", "stdout", good, ""},
			{"log-outputs", "default", "", ""},
			{"log-outputs", "missing/etcd.log", "", "no such file.*Correct extraArgs."},
			{"log-level", "error", "", ""},
			{"no-such-flag", "1", good, "not defined: -no-such-flag. Correct extraArgs."},
			{"quota-backend-bytes", "8Gi", "", `invalid value "8Gi" .*Correct extraArgs.`},
			{"enable-log-rotation", "maybe", "", "enable-log-rotation.*Correct extraArgs."},
			{"heartbeat-interval", "900", "", "election-timeout.*Correct extraArgs."},
			{"auto-compaction-retention", "soon", "", "soon.*Correct extraArgs."},
			{"log-level", "info", "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", good + ". Add it to cipherSuites."},
			{"log-level", "warn", "TLS_NONSENSE", "TLS_NONSENSE.*Correct cipherSuites."},
		} {
			t.Run(minor+"/"+c.flag+"="+c.value, func(t *testing.T) {
				w := newWorld(t)
				w.Expect(os.Symlink(dir, filepath.Join(w.options.Root, "bin"))).To(Succeed())
				status := w.install(agent.InstallRequest{
					Version: version, InstallDir: "/bin", CipherSuites: c.ciphers, ExtraArgs: map[string]string{c.flag: c.value},
				})
				if c.want == "" {
					w.Expect(status).To(Equal(done(version)))
				}
				w.Expect(status.Error).To(MatchRegexp(c.want))
				w.Expect(filepath.Join(w.options.Root, probeDir)).NotTo(BeADirectory())
			})
		}
	}
}

// FuzzInstallRequest checks what a request turns into, without acting on it.
func FuzzInstallRequest(f *testing.F) {
	for _, seed := range []string{
		`{"version":"3.6.18","installDir":"/../../bin","releaseURL":"https://u:p@[::1]:8/a?b#c"}`,
		`{"version":"3.7.0-rc.1","installDir":"/","releaseURL":"http://a/e.tar.gz","extraArgs":{"cors":"* --name=x"}}`,
		`{"version":"3.6.18","installDir":"/bin","extraArgs":{"-name":"x"},"cipherSuites":" , "}`,
		`{"version":"3.6.18/../x","installDir":"/bin"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		g := NewWithT(t)
		a := attempt{Options: Options{Root: "/host"}}
		if json.Unmarshal(body, &a.InstallRequest) != nil || a.validate() != nil {
			return
		}
		g.Expect(a.etcd()).To(HavePrefix("/host/"))
		g.Expect(archiveName(a.Version)).NotTo(ContainSubstring("/"))
		for _, flag := range extraFlags(a.ExtraArgs) {
			name, _, _ := strings.Cut(flag, "=")
			g.Expect(agent.OwnedFlag(name)).To(BeFalse())
		}
		if location, err := archiveURL(a.ReleaseURL, a.Version); err == nil {
			g.Expect(redacted(location)).NotTo(MatchRegexp(`^\w+://[^/]*@|[?#]`))
		}
	})
}
