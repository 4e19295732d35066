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

// OldLavapipe returns the variable with which a new process has the distribution's as its Vulkan driver.
func OldLavapipe(t testing.TB) string {
	t.Helper()
	return "VK_ICD_FILENAMES=" + Vulkan(t, "old/icd.json")
}

// VulkanValidation returns the variables with which a new process runs under Khronos's validation layer.
func VulkanValidation(t testing.TB) []string {
	t.Helper()
	return []string{
		"VK_LAYER_PATH=" + filepath.Dir(Vulkan(t, "layers/*.json")), "VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation",
		"VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true", "VK_KHRONOS_VALIDATION_REPORT_FLAGS=error,warn", "VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING=false",
	}
}
