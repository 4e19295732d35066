//go:build !linux

package code

import (
	"os/exec"
	"time"
)

// runChild leaves an orphan to limits.watch.
func runChild(cmd *exec.Cmd) error { return cmd.Run() }

// processorTime makes do with the clock.
func processorTime(start time.Time) time.Duration { return time.Since(start) }

// capMemory leaves it all to limits.watch.
func capMemory(uint64) {}
