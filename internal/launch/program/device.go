package program

import (
	"errors"
	"fmt"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/launch"
)

var dialects = map[gpu.Dialect]compiler.Dialect{"": compiler.C, gpu.C: compiler.C, gpu.OpenCLC: compiler.OpenCL, gpu.CUDAC: compiler.CUDA, gpu.HIPC: compiler.HIP, gpu.SPIRV: compiler.SPIRV}

// DialectFor returns the dialect in which to emit code that has those needs, or
// an error that matches errors.ErrUnsupported if the device cannot run it.
func DialectFor(device gpu.Info, float64s, atomics64 bool) (compiler.Dialect, error) {
	dialect, ok := dialects[device.Dialect]
	switch {
	case !ok:
		return "", fmt.Errorf("%w: %s takes source in %q, which the compiler does not write", errors.ErrUnsupported, device.ID, device.Dialect)
	case dialect == compiler.C:
	case float64s && !device.Features.Has(gpu.Float64):
		return "", fmt.Errorf("%w: it computes in float64, which %s (%s) lacks; keep to float32, or ask for a device with gpu.Float64", errors.ErrUnsupported, device.ID, device.Name)
	case atomics64 && !device.Features.Has(gpu.Atomics64):
		return "", fmt.Errorf("%w: it has 64-bit atomics, which %s (%s) lacks; keep to 32-bit ones, or ask for a device with gpu.Atomics64", errors.ErrUnsupported, device.ID, device.Name)
	}
	return dialect, nil
}

// fromSource prepares a hand-written kernel, for the devices that speak its language.
func fromSource(s *launch.Source, device gpu.Info) (*Program, gpu.Code, error) {
	if blas.Is(&s.Code) {
		if !slices.Contains([]string{"cpu", "go", "cuda"}, device.Backend) {
			return nil, gpu.Code{}, fmt.Errorf("%w: device %s has no BLAS library; use std.MatMul, or device cpu or cuda", errors.ErrUnsupported, device.ID)
		}
	} else if d := s.Code.Raw.Dialect; d != device.Dialect && (d != gpu.PTX || device.Dialect != gpu.CUDAC) {
		return nil, gpu.Code{}, fmt.Errorf("%w: it is written in %s, which device %s does not take; open a device of its back end", errors.ErrUnsupported, d, device.ID)
	}
	p := &Program{name: s.Code.Name, source: s}
	for i := range s.Code.Params {
		p.params = append(p.params, fmt.Sprint(i+1))
	}
	return p, s.Code, nil
}
