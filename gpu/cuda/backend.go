// Package cuda is the back end for NVIDIA cards.
//
// It opens the driver and NVRTC, NVIDIA's run-time compiler, when it is first
// asked for its devices, so a program builds without cgo and starts on a machine
// that has neither. It needs Linux, a driver for CUDA 12 or 13, and a card of
// compute capability 7.0 or later. Most programs reach it through package actors,
// as device "cuda".
package cuda

import (
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/cuda/host"
)

// Backend returns the back end of the devices "cuda:N", which are numbered as
// the driver numbers them under CUDA_VISIBLE_DEVICES.
func Backend() gpu.Backend { return host.CUDA }
