//go:build !linux

package trial

import (
	"os"
	"os/exec"
	"time"
)

// runChild leaves an orphan to Job.watch.
func runChild(cmd *exec.Cmd) error { return cmd.Run() }

func quit(code int) { os.Exit(code) }

func faulted(*os.ProcessState) bool { return false }

// ownMemory cannot tell, so only Go's memory is bounded.
func ownMemory() uint64 { return 0 }

// processorTime makes do with the clock.
func processorTime() time.Duration { return time.Duration(time.Now().UnixNano()) }

// capMemory leaves it all to Job.watch.
func capMemory(uint64) {}
