package kernels

// This file is compiled for devices too, so it keeps to the kernel language and
// imports nothing.

// StopGradient returns x, which derivatives then take for a constant.
//
//granary:derivative noSlope
func StopGradient[T ~float32 | ~float64](x T) T { return x }

func noSlope[T ~float32 | ~float64](_, _ T) T { return 0 } //nolint:unused // a directive names it
