package radix

import (
	"math"
	"unsafe"

	"github.com/granary/granary/kernels"
)

// Digits is the number of values that a digit has. It is a byte of a key's code.
const Digits = 256

// code returns an unsigned number, as wide as k, that orders keys as cmp.Compare
// does. Keys are moved as they are, so NaNs and zeros keep their bits.
func code[K kernels.Number](k K) uint64 {
	var zero, one K = 0, 1
	width := 8 * unsafe.Sizeof(k)
	switch isFloat := one/2 != 0; {
	case isFloat && width == 32:
		return uint64(floatCode(math.Float32bits(float32(k)), 1<<31, 0xff<<23))
	case isFloat:
		return floatCode(math.Float64bits(float64(k)), 1<<63, 0x7ff<<52)
	case zero-one < 0:
		return (uint64(k) ^ 1<<(width-1)) & (math.MaxUint64 >> (64 - width))
	}
	return uint64(k)
}

func floatCode[U uint32 | uint64](bits, sign, infinity U) U {
	magnitude := bits &^ sign
	c := sign + magnitude
	if bits >= sign {
		c = sign - magnitude
	}
	if magnitude > infinity {
		c = 0
	}
	return c
}

// A Pass picks a digit. Flip is 0xff for a descending order, and otherwise 0.
type Pass struct{ Shift, Flip uint32 }

func digit[K kernels.Number](p Pass, k K) uint32 {
	if unsafe.Sizeof(k) <= 4 {
		return (uint32(code(k))>>(p.Shift&31) ^ p.Flip) & (Digits - 1)
	}
	return (uint32(code(k)>>(p.Shift&63)) ^ p.Flip) & (Digits - 1)
}
