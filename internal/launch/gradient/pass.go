package gradient

import (
	"fmt"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

const (
	// logBytes is what the work-items that run at a time may log.
	logBytes = 64 << 20
	// MaxLogBytes is what one work-item, or one group, may log.
	MaxLogBytes = 1 << 30
	// maxStrands bounds the work-items that log at a time.
	maxStrands = 1 << 18
)

// A pass is the launches of one derived kernel.
type pass struct {
	*scratch
	of      *derivation
	kernel  *compiler.Kernel
	shadows []pool.Region
	// extras has a region for each of the kernel's.
	extras []pool.Region
}

// pass returns nil after an error.
func (d *derivation) pass(s *scratch, spec derive.Spec, shadows []pool.Region) *pass {
	k, err := d.kernel.Derive(spec)
	if s.Fail(program.Refused(err)); s.Err() != nil {
		return nil
	}
	p := &pass{s, d, k, shadows, make([]pool.Region, len(k.Derivative.Extras))}
	for i, e := range k.Derivative.Extras {
		switch e.Kind {
		case derive.Shadow:
			p.extras[i] = shadows[e.Of]
		case derive.Peaks, derive.Marks:
			p.extras[i] = s.alloc(p.cells(e.Of), 4)
		case derive.Limbs:
			p.extras[i] = s.alloc(3*p.cells(e.Of), 8)
		case derive.Longest:
			p.extras[i] = s.alloc(1, 4)
		default: // its size is not known yet
		}
	}
	return p
}

func (p *pass) cells(param int) int {
	return p.shadows[param].Bytes / compiler.Grain(p.kernel.Params[param].Type)
}

// each calls do for the extras of some kinds.
func (p *pass) each(do func(of int, region *pool.Region), kinds ...derive.ExtraKind) {
	for i, e := range p.kernel.Derivative.Extras {
		if slices.Contains(kinds, e.Kind) {
			do(e.Of, &p.extras[i])
		}
	}
}

func (p *pass) clear(kinds ...derive.ExtraKind) {
	p.each(func(_ int, r *pool.Region) { p.Fill(*r, nil) }, kinds...)
}

func (p *pass) has(kind derive.ExtraKind) bool {
	return slices.ContainsFunc(p.kernel.Derivative.Extras, func(e derive.Extra) bool { return e.Kind == kind })
}

func (p *pass) run() {
	restore := p.snapshot()
	control := derive.Control{Rounds: 1}
	if p.has(derive.Longest) {
		control.Capacity = p.measure()
		restore()
	}
	piece := p.piece(int(control.Capacity))
	control.Stride = int64(piece[0] * piece[1] * piece[2])
	stride := int(p.kernel.Derivative.Stride())
	p.each(func(of int, r *pool.Region) { *r = p.alloc(p.shadows[of].Bytes*stride/8, 8) }, derive.Partials)
	p.each(func(_ int, r *pool.Region) { *r = p.alloc(int(control.Capacity*control.Stride), 8) }, derive.Log)
	if p.clear(derive.Peaks, derive.Limbs); p.has(derive.Peaks) {
		control.Phase = derive.Peaking
		p.sweep(piece, control)
		restore()
	}
	control.Phase = derive.Adding
	p.sweep(piece, control)
	p.each(func(of int, r *pool.Region) {
		layoutOf(p.of.kernel, of).addRows(p.Run, p.shadows[of], *r, stride)
	}, derive.Partials)
	p.each(func(of int, peaks *pool.Region) {
		p.each(func(also int, limbs *pool.Region) {
			if also == of {
				layoutOf(p.of.kernel, of).addExact(p.Run, p.shadows[of], *peaks, *limbs)
			}
		}, derive.Limbs)
	}, derive.Peaks)
}

// snapshot returns a function that undoes a phase, if the kernel has more than one.
func (p *pass) snapshot() (restore func()) {
	var pairs [][2]pool.Region
	for i, r := range slices.Concat(p.of.args, p.extras) {
		param, extra := p.kernel.Params[i], i-len(p.of.args)
		if param.Read && param.Written && (extra < 0 && p.has(derive.Longest) || p.has(derive.Peaks) && (extra < 0 || p.kernel.Derivative.Extras[extra].Kind == derive.Shadow)) {
			pairs = append(pairs, [2]pool.Region{r, p.clone(r)})
		}
	}
	return func() {
		for _, pair := range pairs {
			p.Copy(pair[0], pair[1])
		}
	}
}

// measure returns the most words that a work-item logs.
func (p *pass) measure() (words int64) {
	p.clear(derive.Longest)
	p.launch(derive.Box{Size: p.of.size}, derive.Control{Rounds: 1, Phase: derive.Measuring})
	p.each(func(_ int, r *pool.Region) {
		longest, _ := script.At(p.Run, as[int32](*r), 0) // an error sticks
		words = int64(longest)
	}, derive.Longest)
	if unit := p.unit(); words*8*int64(unit[0]*unit[1]*unit[2]) > MaxLogBytes {
		p.Fail(fmt.Errorf("%w: a work-item's loops read %d values or more that the kernel also overwrites, and the derivative may keep %d bytes of such for a work-item or a group; hold them in variables, or split the loop over several launches",
			gpu.ErrOutOfMemory, words, MaxLogBytes))
	}
	return words
}

// unit returns the shape of the work-items that must run together.
func (p *pass) unit() [3]int {
	unit := [3]int{1, 1, 1}
	for d := range unit {
		if p.kernel.UsesGroups {
			unit[d] = min(p.kernel.Group[d], p.of.size[d])
		}
	}
	return unit
}

// piece returns the shape of the work-items that run at a time, given the words that each logs.
// The order of the partial sums follows from it, so it must not depend on the device.
func (p *pass) piece(words int) [3]int {
	size := p.of.size
	if !p.kernel.Derivative.Stranded {
		return size
	}
	strands := min(maxStrands, logBytes/(8*max(1, words)))
	if p.has(derive.Partials) {
		strands = min(strands, p.kernel.Derivative.Strands())
	}
	piece := p.unit()
	for d := range piece {
		unit, room := piece[d], strands/(piece[0]*piece[1]*piece[2])
		if unit == 1 && room > 2*lanes {
			room &^= lanes - 1
		}
		piece[d] = min(size[d], unit*max(1, room))
	}
	return piece
}

// sweep runs all work-items once.
func (p *pass) sweep(piece [3]int, control derive.Control) {
	p.clear(derive.Partials, derive.Marks)
	whole := piece
	if !p.kernel.UsesGroups {
		whole[0] *= p.of.size[0] / piece[0]
	}
	for box := range (derive.Box{Size: p.of.size}).Pieces(whole) {
		if p.Err() != nil {
			return
		}
		control.Rounds, box.Size[0] = int64(max(1, box.Size[0]/piece[0])), min(box.Size[0], piece[0])
		p.launch(box, control)
	}
}

func (p *pass) launch(box derive.Box, control derive.Control, shifts ...int64) {
	for d := range box.First {
		control.First[d], control.Size[d] = int64(box.First[d]), int64(p.of.size[d])
	}
	p.extras[0] = pool.HostRegion(append(wordsOf(control), shifts...))
	p.extras[0].Len = 0
	m := replay{launch.Call{Kernel: p.kernel, Name: p.kernel.Name, Size: box.Size, Args: slices.Concat(p.of.args, p.extras)}}
	if p.Info().Features.Has(gpu.Compiles) {
		p.Launch(m)
	} else if p.Wait() == nil { // there is no Go function to link
		p.Fail(p.interpret(m))
	}
}

func wordsOf(c derive.Control) []int64 {
	return slices.Concat(c.First[:], c.Size[:], []int64{c.Rounds, c.Stride, c.Capacity, c.Phase})
}

func (p *pass) interpret(m kernels.Message) error {
	raw, commit, err := program.Detach(m)
	if err == nil {
		_, err = raw.Interpret(p.Context(), interp.Options{})
	}
	if err != nil {
		return err
	}
	return commit()
}

// A replay is a message that has been bound once.
type replay struct{ launch.Call }

func (m replay) BindLaunch(l *kernels.Launch) {
	c := (*launch.Sealed)(l).Call()
	c.Kernel, c.Name, c.Stage = m.Kernel, m.Name, m.Stage
	c.Size, c.Group, c.SharedBytes, c.Lanes = m.Size, m.Group, m.SharedBytes, m.Lanes
	c.Args = append(c.Args, m.Args...)
}
