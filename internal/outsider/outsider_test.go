package outsider

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/internal/testenv"
)

const (
	self = "github.com/granary/granary"
	// patience covers building Granary with nothing cached.
	patience = 5 * time.Minute
)

// newModule copies testdata/app into a module that depends on this one.
func newModule(t *testing.T) (dir string) {
	dir, root := t.TempDir(), testenv.Root(t)
	mod, errMod := os.ReadFile(filepath.Join(root, "go.mod"))
	sum, errSum := os.ReadFile(filepath.Join(root, "go.sum"))
	own := strings.Replace(string(mod), "module "+self, "module example.com/app", 1)
	if err := errors.Join(errMod, errSum, os.CopyFS(dir, os.DirFS("testdata/app")),
		os.WriteFile(filepath.Join(dir, "go.mod"), fmt.Appendf(nil, "%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", own, self, root), 0o600),
		os.WriteFile(filepath.Join(dir, "go.sum"), sum, 0o600)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// startNode runs the stock binary, and returns its listen address once it is serving.
func startNode(ctx context.Context, t *testing.T, binary, dataDir, name string, flags ...string) string {
	cmd := exec.CommandContext(ctx, binary, append([]string{"start", "--name", name, "--data-dir", dataDir, "--lease", "30s",
		"--listen", "127.0.0.1:0", "--gossip", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-format", "json"}, flags...)...)
	log, err := cmd.StderrPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	serving, ended := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(ended)
		defer close(serving)
		for lines := bufio.NewScanner(log); lines.Scan(); {
			t.Log(lines.Text())
			var entry struct{ Message, Listen string }
			if json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Message == "serving" {
				serving <- entry.Listen
			}
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		<-ended
		_ = cmd.Wait() // it reports the signal
	})
	address, ok := <-serving
	if !ok {
		t.Fatalf("node %s ended before it served", name)
	}
	return address
}

func TestAnotherModuleRunsItsOwnCodeOnStockNodes(t *testing.T) {
	testenv.Program(t, "go")
	testenv.Program(t, "cc")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	dir, bin := newModule(t), t.TempDir()
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(ctx, program, args...)
		var log strings.Builder
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOWORK=off", "GOPROXY=off"), &log
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &log)
		}
		return string(out)
	}
	run("go", "generate")
	run("go", "build", "-buildvcs=false", "-o", bin, ".", self+"/cmd/node")

	node, data := filepath.Join(bin, "node"), t.TempDir()
	address := startNode(ctx, t, node, data, "first", "--device=cpu")
	startNode(ctx, t, node, data, "second", "--device=cpu")
	startNode(ctx, t, node, data, "bare", "--device=go", "--label=compiler=none")

	// 837,799 starts the longest Collatz chain below a million, and 27 takes 111 steps.
	const want = `job: 837799 takes 524 steps
node bare did 0
on node bare alone: unmet need true
remote: 27 takes 111 steps
ring: 100 keys walked 63500 steps
`
	if got := run(filepath.Join(bin, "app"), address); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
