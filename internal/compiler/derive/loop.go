package derive

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// A loop has room for so many checkpoints: as many as fit in checkpointBytes, within these bounds.
// The least is enough for 2^62 trips.
const (
	minCheckpoints, maxCheckpoints = 64, 128
	checkpointBytes                = 8 << 10
)

// A rewind is one copy of the way back through a loop.
type rewind struct {
	*reverser
	*replay
	loop *ir.Instr
	vars map[*ir.Var]*ir.Var
	// first has the inputs as they were before the loop.
	first map[*ir.Var]*ir.Instr
}

// backThrough replays each trip of a loop, from the last, and goes back through it.
func (r *reverser) backThrough(loop *ir.Instr, together bool) {
	w := rewind{r, r.loops[loop], loop, map[*ir.Var]*ir.Var{}, map[*ir.Var]*ir.Instr{}}
	for _, v := range w.inputs {
		w.first[v] = r.Get(companion(w.entry, v, v.Type))
	}
	trips := w.trips()
	if together {
		trips = r.agreed(trips)
	}
	for _, v := range w.inputs {
		r.Set(companion(w.vars, v, v.Type), w.first[v])
	}
	seek := func(*ir.Instr) {}
	if w.carried != nil {
		seek = w.checkpoints(trips)
	}
	r.depth++
	r.repeat(loop.Site, trips, func(i *ir.Instr) {
		trip := r.Do(ir.Sub, r.Do(ir.Sub, trips, r.Int(1)), i)
		seek(trip)
		w.runTrip(trip, true)
		for in := range ir.All(loop.Body) { // these are zero already, which the compiler cannot see
			if in.Op == ir.Set && r.active(in.Var) && w.exit != nil && !r.liveAtHead(loop, in.Var) {
				r.reset(in.Var, in.Var.Type)
			}
		}
		r.back(loop.Body, together)
	})
	r.depth--
}

// trips returns how many there are to go back through. Of a plain counted loop it takes that and the
// counter's start from the bounds, which keeps them the same for all lanes.
func (w rewind) trips() *ir.Instr {
	if w.exit == nil {
		return w.Get(w.started)
	}
	for _, c := range w.loop.Body {
		if c.Op != ir.Counter || c.Bits != ir.Below || !c.Args[3].Is(1) || c.Args[0].Op != ir.Get {
			continue
		}
		test := w.exit.Args[0]
		if test.Op == ir.Not && test.Args[0].Op == ir.Lt && slices.Equal(test.Args[0].Args, []*ir.Instr{c.Args[0], c.Args[2]}) &&
			w.invariant(c.Args[1], w.loop, recomputed) && w.invariant(c.Args[2], w.loop, recomputed) {
			first, bound := w.value(c.Args[1]), w.value(c.Args[2])
			w.first[c.Args[0].Var] = first
			return w.Do(ir.Sub, w.Convert(ir.I64, w.Do(ir.Max, first, bound)), w.Convert(ir.I64, first))
		}
	}
	return w.Do(ir.Sub, w.Get(w.started), w.Int(1))
}

// runTrip replays a trip, whose carried variables are ready.
func (w rewind) runTrip(trip *ir.Instr, keep bool) {
	for _, v := range w.inputs {
		if next := w.steps[v]; next != nil {
			w.Set(w.vars[v], w.Do(next.Op, w.first[v], w.Do(ir.Mul, w.Convert(v.Type, trip), w.value(next.Args[1]))))
		}
	}
	c := w.run(w.replay, w.vars)
	w.Construct(ir.Block, func(end *ir.Label) {
		for outer := w.loop; outer != nil; outer = w.parent[outer] {
			c.labels[outer.Label] = end
		}
		c.body(w.loop.Body, keep)
	})
}

// checkpoints returns a function that gives the carried variables their values at the start of each trip in
// turn, from the last. It has a stack of fixed size.
//
// Trips are numbered in a base that is a power of two. The stack has the trips whose numbers lead up to the wanted
// one, a unit of a digit at a time: for 213 in base 10 those would be 0, 100, 200, 210, 211, 212 and 213.
// So the loop is run again once for each digit.
func (w rewind) checkpoints(trips *ir.Instr) (seek func(trip *ir.Instr)) {
	slots := min(max(checkpointBytes/(8*int64(len(w.carried))), minCheckpoints), maxCheckpoints)
	if trips.Op == ir.Const {
		slots = min(slots, max(1, int64(trips.Bits)))
	}
	stacks := make([]*ir.Region, len(w.carried))
	for i, v := range w.carried {
		stacks[i] = &ir.Region{Space: ir.Private, Name: "the derivative of this loop", Pos: w.loop.Site.Pos, Size: slots * v.Type.Size()}
		w.AddRegion(stacks[i])
	}
	top, at := &ir.Var{Type: ir.I64}, &ir.Var{Type: ir.I64}
	each := func(do func(*ir.Var, cell)) {
		for i, v := range w.carried {
			do(w.vars[v], cell{stacks[i], w.scaled(w.Get(top), v.Type.Size()), w.loop.Site})
		}
	}
	save := func(v *ir.Var, c cell) { w.store(c, w.Get(v)) }
	units := w.units(trips, slots)
	// unitOf returns the greatest unit of a digit among some bits.
	unitOf := func(bits *ir.Instr) *ir.Instr {
		zeros := w.Do(ir.LeadingZeros, w.Convert(ir.U64, w.Do(ir.And, bits, units)))
		return w.Do(ir.Shl, w.Int(1), w.Do(ir.And, w.Do(ir.Sub, w.Int(63), w.Convert(ir.I64, zeros)), w.Int(63)))
	}
	w.Set(top, w.Int(0))
	w.Set(at, w.Int(0))
	each(save)
	return func(trip *ir.Instr) {
		each(func(v *ir.Var, c cell) { w.Set(v, w.load(c, v.Type)) })
		w.Loop(w.loop.Site, func(arrived *ir.Label) {
			from := w.Get(at)
			w.leaveUnless(w.Do(ir.Lt, from, trip), arrived)
			zeros := w.Do(ir.And, w.Do(ir.LeadingZeros, w.Convert(ir.U64, w.Do(ir.Xor, from, trip))), w.Const(ir.U64, 63))
			n := unitOf(w.Convert(ir.I64, w.Do(ir.Shr, w.Const(ir.U64, ^uint64(0)), zeros)))
			w.repeat(w.loop.Site, n, func(i *ir.Instr) { w.runTrip(w.Do(ir.Add, from, i), false) })
			w.Set(at, w.Do(ir.Add, from, n))
			w.Set(top, w.Do(ir.Add, w.Get(top), w.Int(1)))
			each(save)
		})
		w.Set(at, w.Do(ir.Sub, trip, unitOf(w.Do(ir.Xor, trip, w.Do(ir.Sub, trip, w.Int(1))))))
		w.Set(top, w.Do(ir.Sub, w.Get(top), w.Int(1)))
	}
}

// units returns the lowest bit of each digit, in the greatest base for which so many slots are enough.
func (w rewind) units(trips *ir.Instr, slots int64) *ir.Instr {
	units := w.Int(0)
	for width := int64(1); 1<<width <= slots; width++ {
		var mask uint64
		digits := min((slots-1)/(1<<width-1), 62/width)
		for d := range digits {
			mask |= 1 << (d * width)
		}
		units = w.Do(ir.Select, w.Do(ir.Or, w.Bool(width == 1), w.Do(ir.Le, trips, w.Int(1<<(digits*width)))), w.Const(ir.I64, mask), units)
	}
	return w.Do(ir.Select, w.Do(ir.Le, trips, w.Int(slots)), w.Int(1), units)
}
