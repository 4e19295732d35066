package code

import (
	"math"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/lower"
)

// ofKernel returns the code of a compiled kernel, which a pipeline may have fused.
func ofKernel(k *compiler.Kernel) (*Code, error) {
	s := encodeKernel(k)
	if k.Derivative != nil {
		s.Derivative = k.Derivative.Encode()
	}
	return seal(s)
}

func encodeKernel(k *compiler.Kernel) *wire.Source {
	if k.Fusion == nil {
		return encodeBundle(k.Bundle)
	}
	f := new(wire.Fusion)
	for _, s := range k.Fusion.Slots {
		f.Slots = append(f.Slots, &wire.FusedSlot{Name: s.Name, Kind: uint32(s.Kind)})
	}
	for _, c := range k.Fusion.Calls {
		call := &wire.FusedCall{Function: encodeBundle(c.Function), Result: uint32(c.Result)}
		for _, arg := range c.Args {
			call.Args = append(call.Args, uint32(arg))
		}
		f.Calls = append(f.Calls, call)
	}
	return &wire.Source{Entry: k.Name, Fusion: f}
}

func decodeFusion(encoded *wire.Fusion, derived bool) (f compiler.Fusion) {
	for _, s := range encoded.Slots {
		f.Slots = append(f.Slots, lower.Slot{Name: s.Name, Kind: lower.SlotKind(min(s.Kind, math.MaxUint8))})
	}
	for _, c := range encoded.Calls {
		call := compiler.FusedCall{Function: decodeBundle(c.Function), Result: int(c.Result)}
		call.Function.Derived = derived
		for _, arg := range c.Args {
			call.Args = append(call.Args, int(arg))
		}
		f.Calls = append(f.Calls, call)
	}
	return f
}
