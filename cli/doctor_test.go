package cli

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/cli/internal/doctor"
)

func TestDoctorsStatusSaysWhetherTheNodeIsFit(t *testing.T) {
	t.Chdir(t.TempDir())
	args := slices.Concat([]string{"doctor"}, onFreePorts[1:])
	if text := output(t, append(args, "--timeout", "5m")...); !strings.Contains(text, "device go") || !strings.HasSuffix(text, "fit to run.\n") {
		t.Error(text)
	}
	if made, err := os.ReadDir("."); err != nil || len(made) > 0 {
		t.Error(made, err)
	}
	status, stdout, stderr := runCommand(t, append(args, "--json", "--timeout", "1ns", "--lease", "1ms")...)
	var report doctor.Report
	err := json.Unmarshal([]byte(stdout), &report)
	if err != nil || status != 1 || report.Fit || !strings.Contains(report.Findings[0].Detail, "too short") || !strings.Contains(stderr, "not fit") {
		t.Errorf("status %d, %v: %s%s", status, err, stdout, stderr)
	}
}
