// Package testenv gives tests what lives outside the repository: reference
// data and other programs. Where something is missing the test is skipped with
// its name, except in CI (CI=true), which installs everything and so fails.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing ends a test that cannot run here: it skips, or in CI fails. The
// message should name what is missing and how to get it.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s; CI may not skip this", reason)
		return
	}
	t.Skip(reason)
}

// Program returns the path of a program on PATH, or ends the test as Missing does.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "program %s is not on PATH", name)
	}
	return path
}

// Data returns the absolute path of a file or folder of reference data, such as
// Data(t, "philox"), or ends the test as Missing does. The data is kept in
// ../shared/data, counted from the repository's root.
func Data(t testing.TB, elem ...string) string {
	t.Helper()
	name := filepath.Join("..", "shared", "data", filepath.Join(elem...))
	path := filepath.Join(Root(t), name)
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		Missing(t, "reference data %s is not here", name)
	} else if err != nil {
		t.Fatal(err)
	}
	return path
}

// Root returns the absolute path of the repository's root, from any of its modules.
func Root(t testing.TB) string {
	t.Helper()
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.work")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("no go.work in or above %q: run the tests inside the repository", startDir)
			return ""
		}
	}
}

// startDir is read before any test can change the working directory. If it
// cannot be read, Root reports the empty name.
var startDir, _ = os.Getwd()
