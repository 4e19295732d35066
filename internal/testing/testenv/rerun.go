package testenv

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Rerun runs the tests that match in a process of their own, with the flag -child, since a loader
// reads its environment once. It fails unless at least that many pass.
func Rerun(t testing.TB, pattern string, least int, env ...string) (output string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-child", "-test.v", "-test.timeout=10m", "-test.run", pattern)
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if passed := strings.Count(string(out), "--- PASS"); err != nil || passed < least {
		t.Fatalf("%s: %d passed, want %d: %v\n%.8000s", pattern, passed, least, err, out)
	}
	return string(out)
}

var testsOwnLine = regexp.MustCompile(`(?m)^\s*(=== |--- |PASS$|coverage: |\w+\.go:\d+: ).*\n`)

// Findings returns what a driver or a checker printed in the output of Rerun.
func Findings(output string) string {
	return strings.TrimSpace(testsOwnLine.ReplaceAllString(output, ""))
}
