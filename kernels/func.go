package kernels

import "github.com/granary/granary/internal/launch"

// A Func is the handle of an element function: one that bears //granary:func, and
// computes a value from a value. kernelgen writes it, and package pipeline applies
// it to every element of a slice, on any device.
type Func[A, R any] launch.Function[func(A) R]

// A Func2 is a Func with two parameters.
type Func2[A, B, R any] launch.Function[func(A, B) R]

// A Func3 is a Func with three parameters.
type Func3[A, B, C, R any] launch.Function[func(A, B, C) R]
