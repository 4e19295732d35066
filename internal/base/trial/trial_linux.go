package trial

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// runChild has the kernel kill the child if its parent dies, since Job.watch has not
// started in one that is stuck in an earlier init. The signal is sent when the
// starting thread ends, so that thread is kept until the child is gone. The child leads
// a group, so that the programs which a compiler starts end with it.
func runChild(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}

// quit ends the child and its group.
func quit(code int) {
	signal.Ignore(syscall.SIGTERM)
	_ = syscall.Kill(-os.Getpid(), syscall.SIGTERM) // it fails only if there is no such group
	os.Exit(code)
}

// faulted reports whether a process died of its own fault, as one does whose
// signals a C library has taken from Go.
func faulted(state *os.ProcessState) bool {
	status, ok := state.Sys().(syscall.WaitStatus)
	return ok && slices.Contains([]syscall.Signal{syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE, syscall.SIGABRT, syscall.SIGTRAP}, status.Signal())
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// footprint returns the bytes in memory that no file backs, and those mapped for data.
// Both are 0 if they cannot be read.
func footprint() (own, data uint64) {
	statm, _ := os.ReadFile("/proc/self/statm")
	var other, resident, shared uint64
	if _, err := fmt.Sscan(string(statm), &other, &resident, &shared, &other, &other, &data); err != nil {
		return 0, 0
	}
	page := uint64(os.Getpagesize())
	return (resident - shared) * page, data * page
}

func ownMemory() uint64 {
	own, _ := footprint()
	return own
}

// capMemory has the kernel refuse the one huge allocation that would be over
// before Job.watch looked again. It leaves room for the race detector's shadow.
func capMemory(bytes uint64) {
	if _, data := footprint(); data > 0 {
		limit := data + 4*bytes + 512<<20
		_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}) // it fails under a lower one
	}
}
