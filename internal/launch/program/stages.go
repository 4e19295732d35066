package program

import (
	"errors"
	"fmt"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/kernels"
)

// stages are the steps from a linked kernel's source, each done once for all
// devices of the process.
type stages struct {
	bundle   func() (*source.Bundle, error)
	linked   func() (gpu.Code, error)
	compiled func() (*compiler.Kernel, error)
	// These two have the rules of derivatives as well.
	derivedBundle  func() (*source.Bundle, error)
	differentiable func() (*compiler.Kernel, error)
	// variables compiles only what reaches some, since a sender need not compile.
	variables func() (Variables, error)
}

var instances sync.Map // *launch.Instance to *stages

func stagesOf(in *launch.Instance) *stages {
	if s, ok := instances.Load(in); ok {
		return s.(*stages)
	}
	s := &stages{bundle: sync.OnceValues(func() (*source.Bundle, error) { return bundle(in, false) })}
	s.derivedBundle = sync.OnceValues(func() (*source.Bundle, error) { return bundle(in, true) })
	s.differentiable = compiling(s.derivedBundle)
	s.linked = sync.OnceValues(func() (gpu.Code, error) {
		b, err := s.bundle()
		if err != nil {
			return gpu.Code{}, err
		}
		return linkedCode(in, b)
	})
	s.compiled = compiling(s.bundle)
	s.variables = sync.OnceValues(s.watch)
	first, _ := instances.LoadOrStore(in, s)
	return first.(*stages)
}

func compiling(bundle func() (*source.Bundle, error)) func() (*compiler.Kernel, error) {
	return sync.OnceValues(func() (*compiler.Kernel, error) {
		b, err := bundle()
		if err != nil {
			return nil, err
		}
		return refused(compiler.Compile(b))
	})
}

func (s *stages) watch() (Variables, error) {
	b, err := s.bundle()
	if err != nil {
		return nil, err
	}
	u, e, err := b.Open()
	if err != nil || u.Variables(e) == nil {
		return refused[Variables](nil, err)
	}
	compile := s.compiled
	if e.Kind == source.Func {
		compile = func() (*compiler.Kernel, error) { return refused(compiler.CompileFunc(b)) }
	}
	k, err := compile()
	if err != nil {
		return nil, err
	}
	return Watch(k.Variables), nil
}

// BundleOf returns the source of a linked kernel or ring.
func BundleOf(in *launch.Instance) (*source.Bundle, error) { return stagesOf(in).bundle() }

// Compiled returns the Kernel of a launch.Call as the compiler sees it.
func Compiled(kernel any) (*compiler.Kernel, error) {
	switch k := kernel.(type) {
	case *compiler.Kernel:
		return k, nil
	case *launch.Instance:
		return stagesOf(k).compiled()
	case *Fusion:
		return k.compiled()
	case *launch.Script:
		return nil, fmt.Errorf("%w: it stands for several launches; give the message of one kernel", kernels.ErrMessage)
	}
	return nil, fmt.Errorf("%w: it names no kernel; use a message that kernelgen wrote", kernels.ErrMessage)
}

// Differentiable is Compiled for a kernel whose derivatives are wanted.
func Differentiable(kernel any) (k *compiler.Kernel, err error) {
	switch linked := kernel.(type) {
	case *launch.Instance:
		k, err = stagesOf(linked).differentiable()
	case *Fusion:
		k, err = linked.differentiable()
	default:
		return Compiled(kernel)
	}
	if err != nil {
		return nil, err
	}
	return k, Watch(k.Variables).Check()
}

// Ring compiles a ring's handler from the source that the program embeds.
func Ring(in *launch.Instance) (*compiler.Ring, error) {
	b, err := bundle(in, false)
	if err != nil {
		return nil, err
	}
	return refused(compiler.CompileRing(b))
}

// Refused gives the compiler's refusal the error that users match.
func Refused(err error) error {
	if errors.Is(err, source.ErrRefused) {
		return fmt.Errorf("%w:\n%w", kernels.ErrRefused, err)
	}
	return err
}

func refused[T any](compiled T, err error) (T, error) { return compiled, Refused(err) }
