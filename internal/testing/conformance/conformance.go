// Package conformance is one table of kernels that every device must run alike.
//
// A case launches kernels and records what they wrote and how they failed. The
// record of device go, which runs the Go functions themselves, is the reference.
package conformance

//go:generate go tool kernelgen

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

// A Case is a few launches that test one part of the language.
type Case struct {
	Name string
	// Compiled is set where Go leaves a choice that compiled devices make alike,
	// so that device go itself need not pass.
	Compiled bool

	observe func(*session)
}

// Cases returns the table.
func Cases() []Case {
	return []Case{
		{Name: "integers", observe: observeIntegers},
		{Name: "floats", observe: observeFloats},
		{Name: "saturation", observe: observeSaturation, Compiled: true},
		{Name: "bits", observe: observeBits},
		{Name: "control", observe: observeControl},
		{Name: "values", observe: observeValues},
		{Name: "registers", observe: observeRegisters},
		{Name: "pointers", observe: observePointers},
		{Name: "functions", observe: observeFunctions},
		{Name: "corners", observe: observeCorners},
		{Name: "names", observe: observeNames},
		{Name: "ranges", observe: observeRanges},
		{Name: "overlap", observe: observeOverlap},
		{Name: "groups", observe: observeGroups},
		{Name: "collectives", observe: observeCollectives},
		{Name: "subgroups", observe: observeSubgroups},
		{Name: "atomics", observe: observeAtomics},
		{Name: "faults", observe: observeFaults},
		{Name: "fault before a barrier", observe: observeBarrierFault},
		{Name: "endless loops", observe: observeEndless, Compiled: true},
		{Name: "kmath float32", observe: observeKmath[float32]},
		{Name: "kmath float64", observe: observeKmath[float64]},
		{Name: "math", observe: observeMath, Compiled: true},
		{Name: "special functions", observe: observeSpecial, Compiled: true},
		{Name: "fast", observe: observeFast},
		{Name: "byte orders", observe: observeByteOrders},
		{Name: "slices", observe: observeSlices},
		{Name: "sorts", observe: observeSorts},
		{Name: "complex", observe: observeComplex},
		{Name: "cmplx", observe: observeCmplx},
		{Name: "structs of slices", observe: observeParts},
		{Name: "overlap within a struct", observe: observeOverlappingParts},
		{Name: "printing", observe: observePrinting, Compiled: true},
	}
}

// Run returns a device's record. lanes is the compiler's option.
func (c Case) Run(ctx context.Context, device kernels.Runner, lanes int) (Record, error) {
	return c.record(&session{ctx: ctx, device: device, lanes: lanes})
}

// Reference returns the right record, given device go.
func (c Case) Reference(ctx context.Context, plain kernels.Runner) (Record, error) {
	return c.record(&session{ctx: ctx, device: plain, reference: true})
}

func (c Case) record(s *session) (Record, error) {
	c.observe(s)
	return s.record, s.err
}

// A Record is what a case observed, in order.
type Record []Observation

// An Observation is a named value, with each of its scalars widened to 64 bits.
// All NaNs are one, since devices need not agree on payloads.
type Observation struct {
	Name string
	Bits []uint64
	// Stride is the number of scalars in one element.
	Stride int
}

// Compare returns the first difference in each observation, or nil.
func (r Record) Compare(want Record) error {
	if len(r) != len(want) {
		return fmt.Errorf("%d observations, want %d", len(r), len(want))
	}
	var errs []error
	for i, got := range r {
		w := want[i]
		if got.Name != w.Name || len(got.Bits) != len(w.Bits) {
			errs = append(errs, fmt.Errorf("got %s with %d values, want %s with %d", got.Name, len(got.Bits), w.Name, len(w.Bits)))
			continue
		}
		for j, bits := range got.Bits {
			if bits != w.Bits[j] {
				errs = append(errs, fmt.Errorf("%s: value %d of element %d is %#x, want %#x", got.Name, j%w.Stride, j/w.Stride, bits, w.Bits[j]))
				break
			}
		}
	}
	return errors.Join(errs...)
}

// Excused returns r with want's value wherever other differs from want.
func (r Record) Excused(want, other Record) Record {
	out := slices.Clone(r)
	for i := 0; i < len(r) && len(want) == len(r) && len(other) == len(r); i++ {
		out[i].Bits = slices.Clone(r[i].Bits)
		for j := range min(len(r[i].Bits), len(want[i].Bits), len(other[i].Bits)) {
			if other[i].Bits[j] != want[i].Bits[j] {
				out[i].Bits[j] = want[i].Bits[j]
			}
		}
	}
	return out
}

type session struct {
	ctx    context.Context
	device kernels.Runner
	lanes  int
	// reference is set while the right record is being made.
	reference bool

	record Record
	err    error
}

func (s *session) fail(format string, args ...any) {
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
}

func (s *session) try(ctx context.Context, m kernels.Message) error {
	return s.device.Run(ctx, program.Tuned{Message: m, Lanes: s.lanes})
}

// run launches m, which must succeed, and notes the slices that it wrote.
func (s *session) run(m kernels.Message, written ...any) {
	if err := s.try(s.ctx, m); err != nil {
		s.fail("%w", err)
	}
	for i, slice := range written {
		s.note(fmt.Sprintf("%T, result %d", m, i), slice)
	}
}

// fault launches m, which must fault in that way, and notes where it did.
func (s *session) fault(m kernels.Message, kind kernels.FaultKind) {
	err := s.try(s.ctx, m)
	f, ok := errors.AsType[*kernels.Fault](err)
	if !ok || f.Kind != kind {
		s.fail("%T gave %w, want a fault of kind %s", m, err, kind)
		return
	}
	name := fmt.Sprintf("%s fault of %s at %s:%d in work-item %v", f.Kind, f.Kernel, f.File, f.Line, f.Item)
	if kind == kernels.FaultPanic {
		name += ": " + f.Reason
	}
	s.note(name, []int{f.Index, f.Length})
}

func (s *session) note(name string, slice any) {
	v := reflect.ValueOf(slice)
	bits := flatten(nil, v)
	s.record = append(s.record, Observation{name, bits, max(1, len(bits)/max(1, v.Len()))})
}

func flatten(bits []uint64, v reflect.Value) []uint64 {
	switch {
	case v.CanInt():
		return append(bits, uint64(v.Int()))
	case v.CanUint():
		return append(bits, v.Uint())
	case v.CanFloat() && math.IsNaN(v.Float()):
		return append(bits, math.Float64bits(math.NaN()))
	case v.CanFloat():
		return append(bits, math.Float64bits(v.Float()))
	case v.CanComplex():
		return flatten(bits, reflect.ValueOf([2]float64{real(v.Complex()), imag(v.Complex())}))
	case v.Kind() == reflect.Bool:
		return append(bits, truth[uint64](v.Bool()))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			bits = flatten(bits, field)
		}
	default:
		for i := range v.Len() {
			bits = flatten(bits, v.Index(i))
		}
	}
	return bits
}

// ragged is a range that no number of lanes divides.
const ragged = 203

// pairs returns every two of values, as two slices.
func pairs[T any](values []T) (xs, ys []T) {
	for _, x := range values {
		xs, ys = append(xs, slices.Repeat([]T{x}, len(values))...), append(ys, values...)
	}
	return xs, ys
}

// scattered returns n numbers from -100 to 100, in no order.
func scattered[T kernels.Number](n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T((i*i*31+i*17)%201 - 100)
	}
	return values
}
