package compiler

import (
	"fmt"
	"slices"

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

func (k *Kernel) emitC(lanes int) (Code, error) {
	if lanes < 0 || lanes > MaxLanes || lanes&(lanes-1) != 0 {
		return Code{}, fmt.Errorf("kernel %s cannot run on %d lanes; use a power of two up to %d", k.Name, lanes, MaxLanes)
	}
	plan := k.plan(lanes)
	text, laneBytes := emit.CPU(plan)
	switch {
	case k.UsesGroups && laneBytes > maxScratch:
		return Code{}, refusal(k.pos, "a group of %s needs %d bytes and the limit is %d; use a smaller group or smaller local arrays", k.Name, laneBytes, maxScratch)
	case k.UsesGroups:
		return Code{Source: text, ScratchBytes: int(laneBytes), Lanes: plan.Lanes}, nil
	case laneBytes > maxLaneStack:
		return k.emitC(plan.Lanes / 2)
	}
	return Code{Source: text, Lanes: plan.Lanes}, nil
}

func (k *Kernel) plan(lanes int) emit.Plan {
	guard := opt.NewGuard(k.program)
	plan := emit.Plan{Checked: k.program, Fast: guard.Hoist(k.unrolled()), Groups: k.UsesGroups, Lanes: 1}
	plan.Repeatable, plan.InPlace = k.repeatable(), k.inPlace
	plan.Wide = opt.MostlyWide(plan.Fast)
	switch {
	case k.UsesGroups, !opt.LockStepSafe(plan.Fast):
	case lanes > 0:
		plan.Lanes = lanes
	case k.Group == [3]int{1, 1, 1}: // the vectors are left to the work-item's own loops
	case opt.LanesPay(plan.Fast):
		plan.Lanes = defaultLanes(plan)
	}
	if plan.Lanes > 1 {
		plan.Fast = opt.Rotate(opt.Predicate(plan.Fast, guard))
	} else if ir.Count(plan.Fast.Body) == k.Instructions { // nothing was gained
		plan.Fast = plan.Checked
	}
	plan.Guard = guard.Program()
	return plan
}

// defaultLanes fills the widest vector. A loop gets more, since each trip
// waits for the one before and other lanes can use that time.
func defaultLanes(plan emit.Plan) int {
	if has(plan.Fast, ir.Loop) && !plan.Wide {
		return 32
	}
	return 16
}

// repeatable reports whether a work-item that runs twice does the same twice.
func (k *Kernel) repeatable() bool {
	return !slices.ContainsFunc(k.Params, func(p Param) bool { return p.Read && p.Written })
}
