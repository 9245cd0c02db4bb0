package release_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/mod/module"
	modulezip "golang.org/x/mod/zip"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

const modulePath = "github.com/capi-etcd/cluster-api-provider-etcd"

// TestClone builds the last commit as a stranger would, and so finds what only the working folder has.
// It compiles for this machine alone: hack/packager tests the other platforms. It runs alone, since the compiler
// would starve another test's etcd.
func TestClone(t *testing.T) {
	clone := cloneCheckout(t)
	t.Run("go install in the clone", func(t *testing.T) { testGoInstallInClone(t, clone) })
	t.Run("go install of a version", func(t *testing.T) { testGoInstallOfVersion(t, clone) })

	kubectl, err := filepath.Abs("../../../bin/tools/kubectl")
	must(t, err)
	output(t, commandIn(clone, "make", "release", "manager", "KUBECTL="+kubectl, "ARCHES="+runtime.GOARCH, "PLUGIN_PLATFORMS=linux/"+runtime.GOARCH))
	m := startManagement(t, lab.Start)
	m.user = newUser(t, m.Lab)
	m.user.programs = filepath.Join(t.TempDir(), "bin")
	must(t, os.Rename(filepath.Join(clone, "bin"), m.user.programs))
	must(t, os.CopyFS(m.user.home, os.DirFS(filepath.Join(clone, "out"))))
	must(t, os.RemoveAll(clone))
	m.initialise(t, lab.ManagerNamespace)

	t.Run("checksums", func(t *testing.T) { testChecksums(t, m.user) })
	t.Run("archive and SBOM", func(t *testing.T) { testArchiveAndSBOM(t, m.user) })
	t.Run("operator", func(t *testing.T) { testOperatorManifest(t, m) })
	t.Run("a cluster and its health", func(t *testing.T) { testHealthOfACluster(t, m) })
}

func cloneCheckout(t *testing.T) string {
	t.Helper()
	checkout, err := filepath.Abs("../../..")
	must(t, err)
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("This is no git checkout, so it cannot be cloned.")
	}
	clone := filepath.Join(t.TempDir(), "clone")
	output(t, commandIn(checkout, "git", "clone", "--quiet", "--depth=1", "file://"+checkout, clone))
	return clone
}

func commandIn(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, offlineGo()
	return cmd
}

// goInstall returns the version that the installed plugin reports. -buildvcs has Go's default, whatever go env has.
func goInstall(t *testing.T, dir, target string, env ...string) string {
	t.Helper()
	bin := t.TempDir()
	// Linking without symbols takes half of the time, and -modcacherw lets a test remove what it has downloaded.
	install := commandIn(dir, "go", "install", "-buildvcs=auto", "-modcacherw", "-ldflags=-s -w", target)
	install.Env = append(append(install.Env, "GOBIN="+bin), env...)
	output(t, install)
	return pluginVersion(t, filepath.Join(bin, "kubectl-etcd"))
}

func pluginVersion(t *testing.T, program string) string {
	t.Helper()
	words := strings.Fields(output(t, exec.Command(program, "--version")))
	return words[len(words)-1]
}

func testGoInstallInClone(t *testing.T, clone string) {
	commit := output(t, commandIn(clone, "git", "rev-parse", "HEAD"))
	tags := strings.Fields(output(t, commandIn(clone, "git", "tag", "--points-at", "HEAD")))
	NewWithT(t).Expect(goInstall(t, clone, "./cmd/kubectl-etcd")).To(Or(MatchRegexp(`^v\d.*-%s$`, commit[:12]), BeElementOf(tags)))
}

// testGoInstallOfVersion fails if go.mod has a replace, or if a file's name or size is not allowed in a module.
func testGoInstallOfVersion(t *testing.T, clone string) {
	// Another module cache would have every library compiled again. So the version is one that no release can have.
	version := "v0.0.1-test.x" + strings.ToLower(rand.Text())
	cache := strings.TrimSpace(output(t, commandIn(clone, "go", "env", "GOMODCACHE")))
	downloads := filepath.Join(cache, "cache", "download")
	t.Cleanup(func() {
		files, err := filepath.Glob(filepath.Join(downloads, modulePath, "@v", version+".*"))
		must(t, err)
		for _, file := range append(files, filepath.Join(downloads, modulePath, "@v", "list"), filepath.Join(cache, modulePath+"@"+version)) {
			must(t, os.RemoveAll(file))
		}
	})
	proxy := writeProxy(t, clone, version)
	installed := goInstall(t, t.TempDir(), modulePath+"/cmd/kubectl-etcd@"+version, "GOPROXY=file://"+proxy+",file://"+downloads)
	NewWithT(t).Expect(installed).To(Equal(version))
}

// writeProxy returns a folder that serves as a GOPROXY with one version of the module.
func writeProxy(t *testing.T, clone, version string) string {
	t.Helper()
	proxy := t.TempDir()
	dir := filepath.Join(proxy, modulePath, "@v")
	must(t, os.MkdirAll(dir, 0o755))
	var archive strings.Builder
	must(t, modulezip.CreateFromDir(&archive, module.Version{Path: modulePath, Version: version}, clone))
	goMod, err := os.ReadFile(filepath.Join(clone, "go.mod"))
	must(t, err)
	for name, content := range map[string]string{
		"list": version + "\n", version + ".info": `{"Version": "` + version + `"}`, version + ".mod": string(goMod), version + ".zip": archive.String(),
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return proxy
}
