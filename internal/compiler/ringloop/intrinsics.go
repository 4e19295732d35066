package ringloop

import "github.com/granary/granary/internal/ring/layout"

// Package lower gives each name in this file its meaning, and the bodies are there only for Go's tools. Besides
// these, the kernel uses sync/atomic, which here acquires and releases among all workers.

// sizes is a constant.
var sizes Sizes

// sizesOf chooses among constants, so a size on which all rings agree is a constant.
func sizesOf(uint32) (_ RingSizes) { return }

// argument returns the start of the memory argument whose number is a constant.
func argument(int) (_ *byte) { return }

// at returns the T that lies some bytes after a place. It must be aligned.
func at[T, Place any, Bytes int | uint64 | uintptr](*Place, Bytes) (_ *T) { return }

// handle runs a ring's handler, which calls on its host for all that is outside its own memory.
// After any status but StatusOK the caller must undo what it has done.
func handle[H host](_ H, _ uint32, _ call) (_ layout.Status) { return }

// peek is an atomic load that need not order anything.
func peek(*uint32) (_ uint32) { return }

// loadMapped and storeMapped reach a word that the host uses at the same time. They order nothing.
func loadMapped(*uint64) (_ uint64) { return }
func storeMapped(*uint64, uint64)   {}

// rarely returns its argument, which is seldom true.
func rarely(bool) (_ bool) { return }

// pause eases a loop that polls.
func pause() {}

// prefetch asks the cache for a line that will be written. It may be given any place.
func prefetch(*byte) {}

// The rest are only for a Target with Warp. vote is a barrier that reports whether any
// of the group passed true, and onChip is the group's memory, of a constant size.
func groupLen() (_ int)    { return }
func vote(bool) (_ bool)   { return }
func onChip(int) (_ *byte) { return }
