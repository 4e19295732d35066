package opencl_test

import (
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

var nowhere *int

func followNil() (recovered bool) {
	defer func() { recovered = recover() != nil }()
	*nowhere = 1
	return false
}

// handlers returns the address of each classic signal's handler.
func handlers() (addresses [32]uint64) {
	for number := 1; number < len(addresses); number++ {
		var action [4]uint64
		if _, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(number), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0); errno == 0 {
			addresses[number] = action[0]
		}
	}
	return addresses
}

// PoCL's handlers pass one fault on to Go's, and die of two at once. The caches
// are empty so that its compiler runs, which it must not do again at the launch.
func TestGoKeepsItsSignalsAndALaunchCompilesNothing(t *testing.T) {
	if !*child {
		need(t)
		t.Parallel()
		testenv.Rerun(t, t.Name(), 1, "POCL_WORK_GROUP_SPECIALIZATION=1", "POCL_CACHE_DIR="+t.TempDir(), "GRANARY_CACHE_DIR="+t.TempDir())
		return
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGTERM)
	before := handlers()
	must(t, open(t, "opencl").Run(t.Context(), visitMsg{Over: kernels.Range(1), Seen: memory.Host([]int32{0})}))
	if after := handlers(); after != before || before[syscall.SIGSEGV] == 0 {
		t.Errorf("the handlers were %x, and are %x", before, after)
	}
	// PoCL names a folder for the shape of group that its code is for, and 0-0-0 is any.
	built, err := filepath.Glob(filepath.Join(os.Getenv("POCL_CACHE_DIR"), "*/*/*/*/*.so"))
	if err != nil || len(built) == 0 || slices.ContainsFunc(built, func(path string) bool { return !strings.Contains(path, "/0-0-0/") }) {
		t.Errorf("PoCL built %q: %v", built, err)
	}

	var goroutines sync.WaitGroup
	var ready atomic.Int32
	for range 2 {
		goroutines.Go(func() {
			for ready.Add(1); ready.Load() < 2; { // only the first fault meets a stranger's handler
				continue
			}
			for range 20_000 {
				if !followNil() {
					t.Error("a nil pointer did not panic")
				}
			}
		})
	}
	goroutines.Wait()
	self, err := os.FindProcess(os.Getpid())
	must(t, err, self.Signal(syscall.SIGTERM))
	select {
	case <-interrupts:
	case <-time.After(time.Minute):
		t.Error("SIGTERM never came")
	}
}
