// Package kmath is mathematics for kernels, with the same bits on every device.
//
// It has the functions of package math that numeric code uses, for float32 and
// float64 alike, with math's special cases; the storage types Float16 and
// BFloat16; and random numbers that depend only on a seed and a counter. In a
// compiled kernel a call such as math.Exp(x) means kmath.Exp(x). Calling kmath
// by name gives float32 its own shorter algorithms, and gives the kernel the
// same bits when it runs as plain Go.
//
// Errors are stated in ulps, units in the last place of the true result.
//
// The package is itself written in the kernel language, and shaped for SIMD
// lanes: the main paths are straight, with no table, no integer division and no
// conversion between floats and integers. Every product that feeds a sum is an
// explicit FMA or is rounded by a conversion, because Go may otherwise fuse the
// two, and does on arm64.
package kmath

import (
	"embed"

	"github.com/granary/granary/internal/compiler/library"
)

// source is every file but this one and the tests.
//
//go:embed arc.go curves.go erf.go exp.go float.go gamma.go half.go hyperbolic.go log.go power.go random.go rounding.go series.go slopes.go trig.go
var source embed.FS

func init() {
	library.Register("github.com/granary/granary/kernels/kmath", source)
}
