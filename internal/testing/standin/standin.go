// Package standin lets tests run the real CUDA and HIP back ends with no card.
//
// The library in the folder card has the functions of libcuda, declared by
// NVIDIA's cuda.h, and those that we use of NVRTC and cuBLAS. It compiles CUDA C with the host's g++ and
// runs it on host threads. It takes each liberty that NVIDIA's documents leave a
// driver: a stream's work starts only when the host asks about it, new memory
// holds rubbish, threads and blocks run last to first, and the host faults on
// device memory. What would hang a card or is forbidden, such as an allocation
// behind a resident kernel or a call with no context, it records as a violation.
// A second build puts the functions of HIP and hiprtc, declared by AMD's header, over those.
//
// It shows nothing about speed, the card's memory model or NVRTC's code. Outside
// a test binary the back end refuses to load it.
package standin

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/driver/cuda/symbol"
)

// Name is what the stand-in's cards call themselves.
const Name = "Granary's stand-in, not a GPU"

// A Setting changes the machine that the stand-in plays.
type Setting struct {
	name  string
	value int
}

// The settings. Without any, there is one card with 4 GiB and compute capability
// 9.0, under a driver for CUDA 13.0.
var (
	TwoCards   = Setting{"cards", 2}
	PeerAccess = Setting{"peers", 1}
	Watchdog   = Setting{"watchdog", 1}
	Exclusive  = Setting{"mode", driver.ComputeModeExclusive}
)

// Memory sets the bytes of each card.
func Memory(bytes int) Setting { return Setting{"memory", bytes} }

// Version sets the driver's version, such as 12040.
func Version(version int) Setting { return Setting{"version", version} }

// Capability sets the cards' major compute capability.
func Capability(major int) Setting { return Setting{"major", major} }

// CUBLAS sets the major release that cuBLAS says it is, which is otherwise 12.
func CUBLAS(major int) Setting { return Setting{"cublas", major} }

// InitResult sets what cuInit returns.
func InitResult(r driver.Result) Setting { return Setting{"init", int(r)} }

// A Machine is one loaded stand-in, with state of its own.
type Machine struct{ set, fail, poison, count, violations *symbol.Func }

// Install makes a fresh stand-in the driver and NVRTC of device "cuda" for the
// rest of the test, which fails if a violation is left at its end. It sets the
// environment, so the test cannot be parallel.
func Install(t testing.TB, settings ...Setting) *Machine {
	t.Helper()
	built := Build(t, Majors[len(Majors)-1])
	path := filepath.Join(t.TempDir(), "libcuda.so.1")
	t.Setenv(driver.Variable, path)
	t.Setenv(nvrtc.Variable, built)
	t.Setenv(blas.CUVariable, path)
	return load(t, built, path, settings)
}

// load opens a copy at path, to which the loader gives a state of its own.
func load(t testing.TB, built, path string, settings []Setting) *Machine {
	t.Helper()
	image, err := os.ReadFile(built)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, image, 0o700); err != nil {
		t.Fatal(err)
	}
	var table symbol.Table
	m := &Machine{
		set: table.Add("standin_set", "const char *, long"), fail: table.Add("standin_fail", "const char *, int"),
		poison: table.Add("standin_poison", "int"), count: table.Add("standin_count", "const char *"),
		violations: table.Add("standin_violations", "char *, size_t"),
	}
	end := table.AddOptional("standin_end", "")
	so, err := symbol.Open(path)
	if err == nil {
		err = so.Bind(table...)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range settings {
		m.set.Call(uintptr(unsafe.Pointer(symbol.CString(s.name))), uintptr(s.value))
	}
	t.Cleanup(func() {
		if end.Present() {
			end.Call()
		}
		if text := m.Violations(); text != "" {
			t.Errorf("a real card would fail or hang:\n%s", text)
		}
	})
	return m
}

// Fail makes the next call of a function, named as it is exported, return r.
func (m *Machine) Fail(function string, r driver.Result) {
	m.fail.Call(uintptr(unsafe.Pointer(symbol.CString(function))), uintptr(r))
}

// Poison ends all kernels, and makes r the answer to every later call in a context.
func (m *Machine) Poison(r driver.Result) { m.poison.Call(uintptr(r)) }

// Count returns the number of calls of a function. Advice is also counted by
// what it says and the card that it names, as in "prefetch 0" and "advice 3 -1". "resident"
// counts the launches of a ring's kernel that has mapped memory.
func (m *Machine) Count(what string) int {
	return int(m.count.Call(uintptr(unsafe.Pointer(symbol.CString(what)))))
}

// Violations takes those recorded so far, one a line.
func (m *Machine) Violations() string {
	var text [4096]byte
	m.violations.Call(uintptr(unsafe.Pointer(&text)), uintptr(len(text)))
	return symbol.GoString(&text[0])
}
