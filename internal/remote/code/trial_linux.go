package code

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// runChild has the kernel kill the child if the node dies, since limits.watch has not
// started in one that is stuck in an earlier init. The signal is sent when the
// starting thread ends, so that thread is kept until the child is gone.
func runChild(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

func processorTime(start time.Time) time.Duration {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return time.Since(start)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// capMemory has the kernel refuse the one huge allocation that would be over
// before limits.watch looked again. It leaves room for the race detector's shadow.
func capMemory(bytes uint64) {
	statm, err := os.ReadFile("/proc/self/statm")
	var other, pages uint64
	if err == nil {
		_, err = fmt.Sscan(string(statm), &other, &other, &other, &other, &other, &pages)
	}
	if err == nil {
		limit := pages*uint64(os.Getpagesize()) + 4*bytes + 512<<20
		_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}) // it fails under a lower one
	}
}
