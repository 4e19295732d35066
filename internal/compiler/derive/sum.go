package derive

import "github.com/granary/granary/internal/compiler/ir"

// An exact sum has so many limbs of so many bits, which leaves room for 2^39 terms.
const (
	limbs    = 3
	limbBits = 24
)

// A term is a float that is yet to be added to another.
type term struct {
	t     ir.Type
	addTo func(sum *ir.Instr) *ir.Instr
}

func (w *writer) plus(x *ir.Instr) term {
	return term{x.Type, func(sum *ir.Instr) *ir.Instr { return w.Do(ir.Add, sum, x) }}
}

func (w *writer) addAlone(c cell, x term) { w.store(c, x.addTo(w.load(c, x.t))) }

// perCell returns what an Extra that has size bytes for each cell of a parameter has for c.
func (w *writer) perCell(kind ExtraKind, c cell, size int64) cell {
	i := w.paramOf(c.region)
	number := w.Do(ir.Shr, c.offset, w.Int(w.params[i].Grain/4+1))
	return cell{w.extra(kind, i), w.scaled(number, size), c.site}
}

// add adds x to the shadow of a parameter's cell, in the way that its role says.
func (w *writer) add(c cell, x term) {
	switch i := w.paramOf(c.region); w.spec.Roles[i] & way {
	case Own:
		w.addAlone(cell{w.shadow(c.region), c.offset, c.site}, x)
	case Partial:
		offset := w.Do(ir.Add, w.scaled(c.offset, w.spec.Stride()), w.scaled(w.strand(), x.t.Size()))
		w.addAlone(cell{w.extra(Partials, i), offset, c.site}, x)
	case Exact:
		whole := x.addTo(nothing(w.Builder, x.t))
		w.If(w.Do(ir.Ne, whole, w.Float(x.t, 0)), func() { w.addExactly(c, whole) }, nil)
	case Unordered:
		w.atomic(ir.AtomicAdd, cell{w.shadow(c.region), c.offset, c.site}, x.addTo(nothing(w.Builder, x.t)))
	}
}

// addExactly has one result in any order. The first phase finds the greatest exponent of a cell's terms,
// and the second adds them as integers.
func (w *writer) addExactly(c cell, x *ir.Instr) {
	number := func(n uint64) *ir.Instr { return w.Const(ir.U64, n) }
	fractionBits, top := uint64(52), uint64(0x7ff)
	if x.Type == ir.F32 {
		fractionBits, top = 23, 0xff
	}
	bits := w.Convert(ir.U64, w.Typed(ir.Bitcast, x.Type.Unsigned(), x))
	field := w.Do(ir.And, w.Do(ir.Shr, bits, number(fractionBits)), number(top))
	exponent := w.Do(ir.Max, field, number(1))
	// The significand's leading bit is bit 63.
	fraction := w.Do(ir.Shl, w.Do(ir.And, bits, number(1<<fractionBits-1)), number(63-fractionBits))
	significand := w.Do(ir.Or, fraction, w.Do(ir.Shl, w.Do(ir.Min, field, number(1)), number(63)))

	peakCell, first := w.perCell(Peaks, c, 4), w.perCell(Limbs, c, 8*limbs)
	count := func(limb int64, n *ir.Instr) {
		w.If(w.Do(ir.Ne, n, w.Int(0)), func() {
			w.atomic(ir.AtomicAdd, cell{first.region, w.Do(ir.Add, first.offset, w.Int(8*limb)), c.site}, n)
		}, nil)
	}
	finite := func(shift *ir.Instr) {
		for limb := range int64(limbs) {
			right := w.Do(ir.Add, shift, w.Int(64-limbBits*(limb+1)))
			by := func(n *ir.Instr) *ir.Instr {
				return w.Convert(ir.U64, w.Do(ir.Min, w.Do(ir.Max, n, w.Int(0)), w.Int(63)))
			}
			part := w.Do(ir.Shl, w.Do(ir.Shr, significand, by(right)), by(w.Do(ir.Neg, right)))
			part = w.Do(ir.Select, w.Do(ir.Lt, right, w.Int(64)), w.Convert(ir.I64, w.Do(ir.And, part, number(1<<limbBits-1))), w.Int(0))
			count(limb, w.Do(ir.Select, w.Do(ir.Lt, x, w.Float(x.Type, 0)), w.Do(ir.Neg, part), part))
		}
	}
	infinite := func() {
		for limb, side := range []*ir.Instr{x, w.Do(ir.Neg, x)} {
			counts := w.Do(ir.And, w.Do(ir.Eq, field, number(top)), w.Do(ir.Not, w.Do(ir.Lt, side, w.Float(x.Type, 0))))
			count(int64(limb), w.Do(ir.Select, counts, w.Int(1), w.Int(0)))
		}
	}
	w.If(w.inPhase(Peaking), func() { w.atomic(ir.AtomicMax, peakCell, w.Convert(ir.I32, exponent)) }, func() {
		peak := w.Convert(ir.I64, w.load(peakCell, ir.I32))
		shift := w.Do(ir.Sub, peak, w.Convert(ir.I64, exponent))
		w.Check(w.Do(ir.Le, w.Int(0), shift), ir.Site{Kind: ir.FaultPanic, Pos: c.site.Pos, Text: unrepeatable})
		w.If(w.Do(ir.Eq, peak, w.Int(int64(top))), infinite, func() { finite(shift) })
	})
}

const unrepeatable = "the derivative differs from one run to the next; remove the race, or what depends on the order of atomics"
