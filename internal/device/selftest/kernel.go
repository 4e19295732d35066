package selftest

import "github.com/granary/granary/kernels"

//go:generate go tool kernelgen

//granary:kernel
func mix(t kernels.Thread, round uint32, words []uint32) {
	words[t.X()] = mixed(words[t.X()], round)
}

// mixed uses the integer and the floating-point units. Every step is exact, so
// the answer is the same on a device that rounds or fuses as it likes.
func mixed(word, round uint32) uint32 {
	word = (word ^ round) * 0x9e3779b1
	return word ^ word>>15 ^ uint32(float32(word&0x7ff)*float32(word>>21)+1)
}
