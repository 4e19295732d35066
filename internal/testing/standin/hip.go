package standin

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/testing/testenv"
)

// The settings that only HIP heeds. All but the first are flaws that nothing reports.
var (
	NoBusAtomics = Setting{"atomics", 0}
	AlwaysFuses  = Setting{"flaw", 1}
	MixesHalves  = Setting{"flaw", 2} // of a wavefront
	RoughRoots   = Setting{"flaw", 3}
	LosesAtomics = Setting{"flaw", 4}
)

// FindROCm returns the runtime, hiprtc and headers that "make hip-toolkit" installed,
// or ends the test as testenv.Missing does.
func FindROCm(t testing.TB) Toolkit {
	t.Helper()
	root := filepath.Join(testenv.Root(t), "bin", "hip")
	if _, err := os.Stat(filepath.Join(root, "include", "hip", "hip_runtime_api.h")); err != nil {
		testenv.Missing(t, "the headers and libraries of HIP are not in bin/hip; run make hip-toolkit")
	}
	return Toolkit{root, filepath.Join(root, "include"), filepath.Join(root, "lib")}
}

// InstallHIP is Install for device "hip". A Machine counts and fails its calls by CUDA's names for them.
func InstallHIP(t testing.TB, settings ...Setting) *Machine {
	t.Helper()
	rocm, root := FindROCm(t), t.TempDir()
	built, err := build(testenv.Program(t, "g++"), FindToolkit(t, Majors[len(Majors)-1]), &rocm)
	lib := filepath.Join(root, "lib")
	if err = errors.Join(err, os.Mkdir(lib, 0o700), os.Symlink(built, filepath.Join(lib, "libhiprtc.so.6"))); err != nil {
		t.Fatalf("building the HIP stand-in: %v", err)
	}
	t.Setenv(driver.HIPVariable, root)
	return load(t, built, filepath.Join(lib, "libamdhip64.so.6"), settings)
}

// AssertHIP is Assert under one of AMD's headers. It overlooks const, which their releases place differently.
func AssertHIP(t testing.TB, header string, facts []string, flags ...string) {
	t.Helper()
	FindROCm(t).Assert(t, "hip/"+header, facts, append(flags, "-D__HIP_PLATFORM_AMD__", "-Dconst=")...)
}
