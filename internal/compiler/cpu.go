package compiler

import (
	"cmp"
	"fmt"
	"go/token"
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/emit"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

const (
	// MaxLanes is the most work-items that run in lock step.
	MaxLanes = 64
	// maxLaneStack bounds the lanes' arrays, since a thread's stack may be as
	// small as 512 KiB.
	maxLaneStack = 256 << 10
	// maxScratch bounds the memory of one running group.
	maxScratch = 64 << 20
)

// hostWidth returns how many numbers of 32 bits fit in a vector of this processor.
func hostWidth() int {
	switch x := cpu.X86; {
	case x.HasAVX512BW && x.HasAVX512DQ:
		return 16
	case x.HasAVX2:
		return 8
	}
	return 4
}

// A translation is a kernel on its way to C.
type translation struct {
	emit.Plan
	effort effort
	// ownLanes is how many the compiler would choose.
	ownLanes int
	pos      token.Position
	// serial has the accesses that are made a lane at a time, and divergent the loops that lanes leave apart.
	serial    []*ir.Instr
	divergent map[*ir.Site]bool
	// refusal says why there are no lanes, if there are none.
	refusal Note
}

func (k *Kernel) emitC(o Options) (Code, error) {
	if o.Lanes < 0 || o.Lanes > MaxLanes || o.Lanes&(o.Lanes-1) != 0 {
		return Code{}, fmt.Errorf("kernel %s cannot run on %d lanes; use a power of two up to %d", k.Name, o.Lanes, MaxLanes)
	}
	t := k.translate(o)
	text, usage := emit.CPU(t.Plan)
	for usage.Stack > maxLaneStack {
		if t.Vectors = vectors(t.Vectors.Width, t.Vectors.Lanes()/2); t.Vectors.Lanes() < 4 {
			t.decline(k.pos, "its local arrays are too large to have a copy for each lane", "make them smaller, or pass a scratch slice")
		}
		text, usage = emit.CPU(t.Plan)
	}
	if usage.Scratch > maxScratch {
		return Code{}, refusal(k.pos, "a group of %s needs %d bytes and the limit is %d; use a smaller group or smaller local arrays", k.Name, usage.Scratch, maxScratch)
	}
	t.serial = usage.Serial
	lanes := max(1, t.Vectors.Lanes())
	hints := abi.Hints{TryAlone: lanes > 1 && (o.Lanes == 0 || o.Lanes == t.ownLanes), Haste: int(medium - min(t.effort, medium))}
	return Code{Source: hints.Line() + text, ScratchBytes: int(usage.Scratch), Lanes: lanes, translation: t}, nil
}

func vectors(width, lanes int) emit.Vectors {
	width = min(width, lanes)
	return emit.Vectors{Width: width, Parts: lanes / width}
}

func (k *Kernel) translate(o Options) *translation {
	t := &translation{pos: k.pos, Plan: emit.Plan{Checked: k.inTurn, Groups: k.UsesGroups, Repeatable: k.repeatable(), InPlace: k.inPlace}}
	if t.effort = effortFor(k.inTurn); t.effort <= light {
		t.decline(k.pos, "it has too many instructions, branches or nested loops to be optimised in good time", "split it, or put what it repeats in a loop")
		return t
	}
	p := unrolled(k.inTurn)
	if !k.UsesGroups {
		p, t.Shape = opt.Reshape(opt.Count(p))
	}
	switch waiting := opt.Waiting(p); {
	case k.UsesGroups:
	case o.Lanes == 1:
		t.decline(k.pos, "one lane was asked for", "")
	case o.Lanes == 0 && k.Group == [3]int{1, 1, 1}:
		t.decline(k.pos, "it has group=1", "without that, lanes are tried too")
	case k.Prints != nil:
		t.decline(k.pos, "it prints", "")
	case waiting != nil:
		t.decline(waiting.Site.Pos, "a loop uses the result of this atomic, and may be waiting for another lane", "move it out of the loop, or drop its result")
	default:
		k.inLanes(t, p, true)
	}
	if t.effort == full || t.InLanes.Program == nil {
		guard := opt.NewGuard(p)
		alone := guard.Hoist(p)
		if !k.UsesGroups {
			alone = opt.Precheck(alone, k.lasts)
		}
		t.Alone = emit.Way{Program: opt.Strip(opt.Reciprocals(alone, 8)), Guard: guard.Program()}
	}
	if p := t.InLanes.Program; p != nil {
		width := cmp.Or(o.Width, hostWidth())
		t.ownLanes = width * opt.Parts(p, width)
		t.Vectors = vectors(width, max(4, cmp.Or(o.Lanes, t.ownLanes)))
	}
	return t
}

// inLanes gives t a way in lanes, if there is one. With boldly it adds checks that a Rerun must be able to follow.
func (k *Kernel) inLanes(t *translation, p *ir.Program, boldly bool) {
	guard := opt.NewGuard(p)
	q := guard.Hoist(guard.Interior(opt.UnrollShort(p)))
	if !has(q, ir.Atomic) {
		q = guard.KeepOwn(q)
	}
	if boldly {
		q = guard.Speculate(opt.Merge(opt.Precheck(q, k.lasts)))
	}
	q = opt.Reciprocals(guard.Narrow(q), 4)
	t.divergent = opt.DivergentLoops(q)
	q, late := opt.Reruns(opt.Predicate(q, guard), k.lasts)
	switch {
	case late == nil:
		t.InLanes = emit.Way{Program: q, Guard: guard.Program()}
	case boldly:
		k.inLanes(t, p, false)
	default:
		t.decline(late.Site.Pos, "a check here follows an atomic, or a store to a slice that is also read",
			"read what you need, and take pointers to what you will change, before you change anything")
	}
}

// lasts reports whether a work-item that has done in cannot start again. What is never read can be written
// twice, but a slice that may be passed for another may be read.
func (k *Kernel) lasts(in *ir.Instr) bool {
	return in.Op == ir.Atomic || in.Op == ir.Store && slices.ContainsFunc(k.Params, func(p Param) bool {
		return p.region == in.Region && (p.Read || slices.ContainsFunc(k.inPlace, func(pair [2]int) bool { return slices.Contains(pair[:], p.Offset) }))
	})
}

// repeatable reports whether a work-item that runs twice does the same twice.
func (k *Kernel) repeatable() bool {
	return !slices.ContainsFunc(k.Params, func(p Param) bool { return p.Read && p.Written })
}
