package std

import (
	"unsafe"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
)

// Kernels are generic over numbers only. An element of any type moves as so many
// words, each as large as its alignment. That also lets types of one size share
// their compiled kernels.

type word interface {
	uint8 | uint16 | uint32 | uint64
}

// byWord picks, of four instances of a function, the one for the words of T.
func byWord[T, F any](for8, for16, for32, for64 F) F {
	switch unsafe.Alignof(*new(T)) {
	case 1:
		return for8
	case 2:
		return for16
	case 4:
		return for32
	}
	return for64
}

// wordsOf returns the number of words in a T.
func wordsOf[T any]() int { return pool.SizeOf[T]() / int(unsafe.Alignof(*new(T))) }

// inWords returns the words of a slice.
func inWords[W word, T any](s script.Slice[T]) script.Slice[W] { return script.Cast[W, T](s) }
