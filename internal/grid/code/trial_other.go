//go:build !linux

package code

// capMemory leaves it all to limits.watch.
func capMemory(uint64) {}
