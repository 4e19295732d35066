package outsider

import (
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

func TestANodeStaysWithinItsMemory(t *testing.T) {
	source, err := filepath.Abs("testdata/hoarder")
	if err != nil {
		t.Fatal(err)
	}
	sh, program := newShell(t, testenv.Root(t)).with("CGO_ENABLED=0"), filepath.Join(t.TempDir(), "hoarder")
	sh.run("go", "build", "-trimpath", "-o", program, filepath.Join(source, "main.go"), filepath.Join(source, "glut.go"))
	for _, c := range []struct {
		megabytes          int64
		first, second, out string
	}{
		{200, "4400", "64000", "refused, and the first still counts 2"},
		{240, "14", "12000000", "refused, and the first still counts 2"},
		{400, "pool", "mailbox", `pool 2\d\d\n(?s:.*)mailbox [1-9]`},
		{400, "mailbox", "pool", `mailbox [5-9]\d\n(?s:.*)pool [12]\d\d`}, // a warning may come between
	} {
		cmd := sh.command(program, t.TempDir(), strconv.FormatInt(c.megabytes, 10), c.first, c.second)
		out, err := cmd.CombinedOutput()
		if err != nil || !regexp.MustCompile(c.out).Match(out) {
			t.Fatalf("%+v: %v: %s", c, err, out)
		}
		if peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10; peak > c.megabytes*1e6 {
			t.Errorf("%+v: it used %d bytes: %s", c, peak, out)
		}
	}
}
