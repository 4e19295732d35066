package standin

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/granary/granary/internal/testing/testenv"
)

//go:embed card
var sources embed.FS

// Majors lists the releases of CUDA that tests check against.
var Majors = []int{12, 13}

// A Toolkit is a folder with NVRTC, its header, cuda.h and the stub driver.
type Toolkit struct{ Root, Include, Lib string }

// FindToolkit returns the toolkit that "make cuda-toolkits" installed for a
// major release, or ends the test as testenv.Missing does.
func FindToolkit(t testing.TB, major int) Toolkit {
	t.Helper()
	root := filepath.Join(testenv.Root(t), "bin", "cuda", strconv.Itoa(major))
	headers, _ := fs.Glob(os.DirFS(root), "targets/*/include/cuda.h") // the pattern is sound
	if len(headers) == 0 {
		testenv.Missing(t, "the headers and NVRTC of CUDA %d are not in bin/cuda; run make cuda-toolkits", major)
		return Toolkit{}
	}
	include := filepath.Join(root, filepath.Dir(headers[0]))
	return Toolkit{root, include, filepath.Join(include, "..", "lib")}
}

// Build returns the path of the stand-in, which is both a driver and an NVRTC.
// It is built against the cuda.h of a major release, and kept in the user's cache.
func Build(t testing.TB, major int) string {
	t.Helper()
	compiler, toolkit := testenv.Program(t, "g++"), FindToolkit(t, major)
	path, err := build(compiler, toolkit, nil)
	if err != nil {
		t.Fatalf("building the CUDA stand-in: %v", err)
	}
	return path
}

// build adds the functions of HIP, if it is given a ROCm.
func build(compiler string, toolkit Toolkit, rocm *Toolkit) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	// Fibers jump between stacks, which a fortified longjmp refuses.
	flags := []string{"-std=c++17", "-O1", "-Wall", "-shared", "-fPIC", "-pthread", "-U_FORTIFY_SOURCE", "-fno-gnu-unique", "-Wl,-Bsymbolic"}
	files, err := sources.ReadDir("card")
	if err != nil {
		return "", err
	}
	key, err := os.ReadFile(filepath.Join(toolkit.Include, "cuda.h"))
	if err != nil {
		return "", err
	}
	inputs := []string{"-I", toolkit.Include, "library.cpp"}
	if rocm != nil {
		header, err := os.ReadFile(filepath.Join(rocm.Include, "hip", "hip_runtime_api.h"))
		if err != nil {
			return "", err
		}
		key, inputs = append(key, header...), append(inputs, "-idirafter", rocm.Include, "hip.cpp")
	}
	for _, f := range files {
		text, err := sources.ReadFile("card/" + f.Name())
		if err != nil {
			return "", err
		}
		key = append(key, text...)
	}
	folder := filepath.Join(cache, "granary-tests")
	path := filepath.Join(folder, fmt.Sprintf("stand-in-%.8x.so", sha256.Sum256(fmt.Append(key, flags))))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(folder, "work-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := os.CopyFS(work, sources); err != nil {
		return "", err
	}
	cmd := exec.Command(compiler, slices.Concat(flags, inputs, []string{"-o", "library.so", "-ldl"})...)
	cmd.Dir = filepath.Join(work, "card")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, os.Rename(filepath.Join(cmd.Dir, "library.so"), path)
}
