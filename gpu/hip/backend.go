// Package hip is the back end for AMD's cards.
//
// It opens the HIP runtime and hiprtc, its compiler, when it is first asked for its
// devices, so a program builds without cgo and starts on a machine that has neither.
// It needs Linux and ROCm 6 or 7. Most programs reach it through package actors, as
// device "hip", which opens a card only if that gives the CPU's bits in a self-test.
//
// It has not run on a card: only on a simulated one, and through the real compiler.
package hip

import (
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/cuda/host"
)

// Backend returns the back end of the devices "hip:N", which are numbered as
// the runtime numbers them under HIP_VISIBLE_DEVICES.
func Backend() gpu.Backend { return host.HIP }
