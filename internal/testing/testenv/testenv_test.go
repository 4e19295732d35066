package testenv_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

// ending records how a test would have ended.
type ending struct {
	testing.TB
	skipped, failed string
}

func (e *ending) Skip(args ...any)                  { e.skipped = fmt.Sprint(args...) }
func (e *ending) Fatalf(format string, args ...any) { e.failed = fmt.Sprintf(format, args...) }

func TestWhatIsMissingSkipsByNameButFailsInCI(t *testing.T) {
	for name, need := range map[string]func(testing.TB){
		"no-such-program": func(t testing.TB) { testenv.Program(t, "no-such-program") },
		"no-such-data":    func(t testing.TB) { testenv.Data(t, "no-such-data") },
	} {
		t.Setenv("CI", "")
		local := &ending{TB: t}
		need(local)
		if !strings.Contains(local.skipped, name) || local.failed != "" {
			t.Errorf("outside CI: skipped %q, failed %q; want a skip that names %s", local.skipped, local.failed, name)
		}
		t.Setenv("CI", "true")
		ci := &ending{TB: t}
		need(ci)
		if !strings.Contains(ci.failed, name) || ci.skipped != "" {
			t.Errorf("in CI: skipped %q, failed %q; want a failure that names %s", ci.skipped, ci.failed, name)
		}
	}
}

func TestRootSurvivesChdir(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := os.Stat(filepath.Join(testenv.Root(t), "internal", "testing", "testenv")); err != nil {
		t.Fatal(err)
	}
}
