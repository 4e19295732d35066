package outsider

import (
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

func TestANodeStaysWithinItsMemory(t *testing.T) {
	source, err := filepath.Abs("testdata/hoarder/main.go")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	sh, program := newShell(t, testenv.Root(t)).with("CGO_ENABLED=0"), filepath.Join(dir, "hoarder")
	sh.run("go", "build", "-trimpath", "-o", program, source)
	for _, c := range []struct{ megabytes, grains, bytes int }{{200, 4400, 64_000}, {240, 14, 12_000_000}} {
		cmd := sh.command(program, t.TempDir(), strconv.Itoa(c.megabytes), strconv.Itoa(c.grains), strconv.Itoa(c.bytes))
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "refused, and the first still counts 2") {
			t.Fatalf("%+v: %v: %s", c, err, out)
		}
		if peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10; peak > int64(c.megabytes)*1e6 {
			t.Errorf("%+v: it used %d bytes", c, peak)
		}
	}
}
