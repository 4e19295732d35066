package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Vulkan returns the path of something that "make vulkan" installs, or ends the test as Missing does.
func Vulkan(t testing.TB, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(Root(t), "bin", "vulkan", pattern))
	if err != nil || len(found) == 0 {
		Missing(t, `bin/vulkan/%s is not here on %s; run "make vulkan"`, pattern, runtime.GOARCH)
	}
	return found[0]
}

// Lavapipe makes that the Vulkan driver of this process and its children, unless the environment names another.
// It must be called before the process first lists its Vulkan devices.
func Lavapipe(t testing.TB) {
	t.Helper()
	const variable = "VK_ICD_FILENAMES"
	if os.Getenv(variable) != "" {
		return
	}
	if err := os.Setenv(variable, Vulkan(t, "share/vulkan/icd.d/lvp_icd.*.json")); err != nil { //nolint:usetesting // the loader reads it once, so it outlives the test
		t.Fatal(err)
	}
}
