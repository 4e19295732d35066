// Package foreign has element functions for tests to fuse with those of another package.
package foreign

//go:generate go tool kernelgen

// Square has the name of one of theirs, and another meaning.
//
//granary:func
func Square(x float32) float32 { return x*x - steps[int(x)&3] }

var steps = [4]float32{0.1, 0.2, 0.3, 0.4}

// Step faults unless i is from 0 to 3.
//
//granary:func
func Step(i int32) float32 { return steps[i] }
