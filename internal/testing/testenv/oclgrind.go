package testenv

import (
	"os"
	"testing"
)

// Oclgrind returns the variables with which a new process has that as its OpenCL device, looking for races.
func Oclgrind(t testing.TB) []string {
	t.Helper()
	const driver = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"
	if _, err := os.Stat(driver); err != nil {
		Missing(t, "oclgrind: %v", err)
	}
	return []string{
		"OCL_ICD_VENDORS=" + driver, "OCLGRIND_DATA_RACES=1", "OCLGRIND_CHECK_API=1", "OCLGRIND_NUM_THREADS=1",
		// The optimiser makes switches on 3-bit integers, which Oclgrind 21.10 gets wrong.
		"OCLGRIND_BUILD_OPTIONS=-cl-opt-disable", "GRANARY_CACHE_DIR=" + t.TempDir(), "GRANARY_LOOP_STEPS=65536",
	}
}
