//go:build !linux

package code

import "time"

// processorTime makes do with the clock.
func processorTime(start time.Time) time.Duration { return time.Since(start) }

// capMemory leaves it all to limits.watch.
func capMemory(uint64) {}
