package outsider

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

const version = "v1.2.3-test"

// A release is the folder of an unpacked archive.
type release string

func (r release) program() string { return filepath.Join(string(r), "granary") }

// unpack builds this machine's archive from the working tree.
func unpack(t *testing.T) release {
	testenv.Program(t, "go")
	platform := runtime.GOOS + "/" + runtime.GOARCH
	if platform == "darwin/amd64" {
		testenv.Missing(t, "there is no archive for %s", platform)
	}
	dir, name := t.TempDir(), "granary-"+version+"-"+runtime.GOOS+"-"+runtime.GOARCH
	newShell(t, testenv.Root(t)).with("GOWORK=auto").run("go", "run", "./internal/tools/dist", "-version", version, "-platforms", platform, "-o", dir)
	archive := name + ".tar.gz"
	if got, want := read(t, dir, "SHA256SUMS"), fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, dir, archive))), archive); got != want {
		t.Errorf("SHA256SUMS has %q, want %q", got, want)
	}
	newShell(t, dir).run("tar", "-xzf", archive)
	return release(filepath.Join(dir, name))
}

func TestTheArchive(t *testing.T) {
	testenv.Program(t, "cc")
	r := unpack(t)
	t.Run("names its version and licences", r.testLabels)
	t.Run("runs a kernel with no Go", r.testKernel)
	t.Run("runs another module's code", r.testClient)
	t.Run("systemd", r.testUnit)
	t.Run("Dockerfile", r.testImages)
	t.Run("Kubernetes", r.testManifests)
}

func (r release) testLabels(t *testing.T) {
	if got := newShell(t, string(r)).run(r.program(), "version"); !strings.Contains(got, version) {
		t.Error(got)
	}
	if !strings.Contains(read(t, string(r), "LICENSE"), "Apache License") || !strings.Contains(read(t, string(r), "THIRD-PARTY-LICENSES.txt"), "Mozilla Public License") {
		t.Error("a licence is missing")
	}
	info, err := buildinfo.ReadFile(r.program())
	if err != nil || !slices.Contains(info.Settings, debug.BuildSetting{Key: "-trimpath", Value: "true"}) || strings.Contains(info.String(), "\tvcs") {
		t.Errorf("another checkout would give other bytes: %v\n%v", err, info)
	}
}

// runKernel checks a kernel from a file, on device cpu of this machine or of a node.
func runKernel(sh shell, program string, flags ...string) {
	file := filepath.Join(sh.t.TempDir(), "hello.go")
	write(sh.t, read(sh.t, testenv.Root(sh.t), "examples/hello/main.go"), file)
	got := sh.run(append([]string{program, "kernel", "run", file, "AddSquares", "--over=3", "--device=cpu", "--args", `{"x": [1, 2, 3], "sums": [1, 1, 1]}`}, flags...)...)
	if !strings.Contains(strings.Join(strings.Fields(got), ""), `"sums":[2,5,10]`) {
		sh.t.Errorf("the kernel gave %s", got)
	}
}

func (r release) testKernel(t *testing.T) {
	runKernel(shell{t, t.TempDir(), []string{"PATH=" + compilerPath(t), "HOME=" + t.TempDir()}}, r.program())
}

func compilerPath(t *testing.T) string {
	return filepath.Dir(testenv.Program(t, "cc")) + ":/usr/bin:/bin"
}

// A program with kernels and a ring of its own uses stock nodes, which have none of its code.
func (r release) testClient(t *testing.T) {
	dir, root := t.TempDir(), testenv.Root(t)
	if err := os.CopyFS(dir, os.DirFS("testdata/app")); err != nil {
		t.Fatal(err)
	}
	own := strings.Replace(read(t, root, "go.mod"), "module "+self, "module example.com/app", 1)
	write(t, fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", own, self, root), dir, "go.mod")
	write(t, read(t, root, "go.sum"), dir, "go.sum")
	sh := newShell(t, dir).with("GOPROXY=off")
	sh.run("go", "generate")
	sh.run("go", "build", "-buildvcs=false", "-o", "app")

	data := t.TempDir()
	start := func(flags ...string) node {
		return sh.start(append([]string{r.program(), "start", "--data-dir", data, "--lease=30s",
			"--listen=127.0.0.1:0", "--gossip=127.0.0.1:0", "--http=127.0.0.1:0", "--log-format=json"}, flags...)...)
	}
	first := start("--name=first", "--device=cpu")
	start("--name=second", "--device=cpu")
	start("--name=bare", "--device=go", "--label=compiler=none")

	// 837,799 starts the longest Collatz chain below a million, and 27 takes 111 steps.
	const want = `job: 837799 takes 524 steps
node bare did 0
on node bare alone: unmet need true
remote: 27 takes 111 steps
ring: 100 keys walked 63500 steps
`
	if got := sh.run(filepath.Join(dir, "app"), first.Listen); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
