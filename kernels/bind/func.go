package bind

import (
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/workitem"
	"github.com/granary/granary/kernels"
)

// Func returns the handle of the element function k, whose Go function is f.
func Func[A, R any](k *Kernel, f func(A) R, types ...TypeArg) kernels.Func[A, R] {
	return kernels.Func[A, R](function(k, f, types))
}

// Func2 is Func for two parameters.
func Func2[A, B, R any](k *Kernel, f func(A, B) R, types ...TypeArg) kernels.Func2[A, B, R] {
	return kernels.Func2[A, B, R](function(k, f, types))
}

// Func3 is Func for three parameters.
func Func3[A, B, C, R any](k *Kernel, f func(A, B, C) R, types ...TypeArg) kernels.Func3[A, B, C, R] {
	return kernels.Func3[A, B, C, R](function(k, f, types))
}

func function[F any](k *Kernel, f F, types []TypeArg) launch.Function[F] {
	kinds, err := kindsOf(types)
	return launch.NewFunction(k.kernel.Instance(kinds, func() workitem.Binder { return nil }), f, err)
}
