package opt

import (
	"cmp"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// maxOwnFields bounds the variables that one slice is turned into.
const maxOwnFields = 16

// A field is a number at a constant distance from the start of what a work-item has of a slice.
type field struct {
	offset *ir.Instr
	at     int64
	load   *ir.Instr
	store  *ir.Instr
	// always is set if it is stored whatever has happened.
	always bool
	// value holds it, and dirty says whether it has been stored.
	value, dirty *ir.Var
}

// KeepOwn holds in variables the part of a written slice that a work-item has to itself, such as its
// own struct: that is loaded first, and what has changed is stored last. The fields then move
// together, sums stay in registers, and no check comes after a store. It relies on there being
// no race, and p must have no atomics, which could order other work-items' accesses.
func (g *Guard) KeepOwn(p *ir.Program) *ir.Program {
	v, fields := AnalyseVariance(p, InLanes), map[*ir.Instr]*field{}
	var all []*field
	for _, r := range p.Regions {
		own, of := ownFields(p, v, r)
		ok := g.b.Bool(own != nil)
		for _, f := range own {
			if f.load != nil {
				ok = g.b.Do(ir.And, ok, g.liesInside(f.load))
			}
		}
		if g.require(ok) {
			all = append(all, own...)
			for access, f := range of {
				fields[access] = f
			}
		}
	}
	if all == nil {
		return p
	}
	c := ir.NewCopier(p)
	c.Rewrite = func(in *ir.Instr) *ir.Instr {
		switch f := fields[in]; {
		case f == nil:
			return c.Copy(in)
		case in.Op == ir.Load:
			return c.Get(f.value)
		default:
			c.Set(f.value, c.Value(in.Args[1]))
			c.Set(f.dirty, c.Bool(true))
			return nil
		}
	}
	offsets := make([]*ir.Instr, len(all))
	for i, f := range all {
		offsets[i] = graft(c, f.offset)
		c.Set(f.dirty, c.Bool(false))
		if first := c.Const(f.value.Type, 0); f.load == nil {
			c.Set(f.value, first)
		} else {
			c.Set(f.value, c.Emit(ir.Instr{Op: ir.Load, Type: first.Type, Region: f.load.Region, Site: f.load.Site, Args: offsets[i : i+1]}))
		}
	}
	c.Body(p.Body)
	for i, f := range all {
		c.If(c.Do(ir.Or, c.Get(f.dirty), c.Bool(f.always)), func() {
			like := cmp.Or(f.store, f.load)
			c.Emit(ir.Instr{Op: ir.Store, Region: like.Region, Site: like.Site, Args: []*ir.Instr{offsets[i], c.Get(f.value)}})
		}, nil)
	}
	return Simplify(c.Program())
}

// ownFields returns the fields of a slice in order, and that of each access, if p writes the slice
// and reaches it only at constant distances from one offset that follows from the work-item's index.
func ownFields(p *ir.Program, v *Variance, r *ir.Region) (own []*field, of map[*ir.Instr]*field) {
	of, written := map[*ir.Instr]*field{}, false
	fromLeaves := madeOf(func(in *ir.Instr) bool { return in.Op.IsLeaf() })
	for in := range ir.All(p.Body) {
		if in.Region != r || r.Space != ir.Param {
			continue
		}
		offset, t, at := in.Args[0], Accessed(in), int64(0)
		if !v.Affine(offset) || !fromLeaves(offset) {
			return nil, nil
		}
		if own != nil {
			d, _ := ir.Difference(offset, own[0].offset)
			var ok bool
			if at, ok = d.Constant(); !ok || at > 1<<20 || at < -1<<20 {
				return nil, nil
			}
		}
		i := slices.IndexFunc(own, func(f *field) bool { return at < f.at+f.value.Type.Size() && f.at < at+t.Size() })
		if i < 0 {
			i, own = len(own), append(own, &field{offset: offset, at: at, value: &ir.Var{Type: t}, dirty: &ir.Var{Type: ir.Bool}})
		}
		if of[in] = own[i]; own[i].at != at || own[i].value.Type != t || i >= maxOwnFields {
			return nil, nil
		}
		if in.Op == ir.Load {
			own[i].load = in
		} else {
			own[i].store, written = in, true
		}
	}
	if !written {
		return nil, nil
	}
	slices.SortFunc(own, func(a, b *field) int { return cmp.Compare(a.at, b.at) })
	// Nobody else may write what this work-item is sure to read, so it can write that back as it was.
	// It does so with a field that it never stores only to leave no gap between itself and the next.
	touched := func(f *field) bool { return alwaysPasses(p.Body, func(in *ir.Instr) bool { return of[in] == f }) }
	bytes := int64(0)
	for _, f := range own {
		if f.always = touched(f); f.always {
			bytes += f.value.Type.Size()
		}
	}
	last := own[len(own)-1]
	whole := v.Step(last.offset).Is(uint64(bytes)) && last.at+last.value.Type.Size()-own[0].at == bytes
	for _, f := range own {
		f.always = f.always && (whole || f.store != nil)
	}
	return own, of
}

// alwaysPasses reports whether every way to the end of body passes one of some instructions.
func alwaysPasses(body []*ir.Instr, isOne func(*ir.Instr) bool) bool {
	for _, in := range body {
		switch {
		case isOne(in), in.Op == ir.If && alwaysPasses(in.Body, isOne) && alwaysPasses(in.Else, isOne):
			return true
		case BreaksOut(in):
			return false
		}
	}
	return false
}

// BreaksOut reports whether in has a Break to a label that is outside it.
func BreaksOut(in *ir.Instr) bool {
	inner := map[*ir.Label]bool{}
	return ir.Contains([]*ir.Instr{in}, func(x *ir.Instr) bool {
		if x.Op == ir.Block || x.Op == ir.Loop {
			inner[x.Label] = true
		}
		return x.Op == ir.Break && !inner[x.Label]
	})
}
