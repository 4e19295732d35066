package derive

import (
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

// A run is a copy of the kernel's code on the way forward. The first has the kernel's effects. A replay
// of a loop's trip has none: it computes what the adjoints need, and takes from the log what memory has lost.
type run struct {
	copier
	r *reverser
	// loop is nil in the first run. A replay has variables of its own.
	loop *replay
	vars map[*ir.Var]*ir.Var
}

func (r *reverser) run(loop *replay, vars map[*ir.Var]*ir.Var) run {
	return run{r.copier(r.value), r, loop, vars}
}

func (c run) variable(v *ir.Var) *ir.Var {
	if c.loop == nil {
		return v
	}
	return companion(c.vars, v, v.Type)
}

// body appends a body. With keep, it leaves in variables all that the way back through it needs.
func (c run) body(body []*ir.Instr, keep bool) {
	for _, in := range body {
		if c.Unreachable() {
			return
		}
		if c.loop != nil && !c.loop.needed[in] {
			continue
		}
		mayLeave := keep && in.Op.IsConstruct() && opt.BreaksOut(in)
		if mayLeave {
			c.Set(companion(c.r.passed, in, ir.Bool), c.Bool(false))
		}
		if c.instr(in, keep); mayLeave {
			c.Set(c.r.passed[in], c.Bool(true))
		}
		if x := c.values[in]; keep && x != nil && in.Type != ir.Void {
			c.Set(companion(c.r.kept, in, in.Type), x)
		}
	}
}

func (c run) instr(in *ir.Instr, keep bool) {
	switch {
	case in.Op == ir.Get:
		c.values[in] = c.Get(c.variable(in.Var))
	case in.Op == ir.Set:
		c.Set(c.variable(in.Var), c.value(in.Args[0]))
	case in.Op == ir.Loop && keep && c.r.loops[in] != nil:
		c.enter(in, c.r.loops[in])
	case c.loop != nil && c.loop.counters[in]: // the trips do not come in its order
		c.values[in] = c.value(in.Args[0])
	case c.loop != nil && c.r.logged[in]:
		c.values[in] = c.load(c.nextInLog(in.Site), in.Type)
	case c.spec.Mode >= Gather && (in.Op == ir.Check || in.Op.HasEffect() && in.Op.IsAccess() && in.Region.Space == ir.Param):
	default:
		c.copy(in, func(body []*ir.Instr) { c.body(body, keep && in.Op != ir.Loop) })
		c.record(in)
	}
}

func (c run) nextInLog(site *ir.Site) cell {
	position := c.variable(c.r.position)
	at := c.Get(position)
	c.Set(position, c.Do(ir.Add, at, c.Int(1)))
	return cell{c.extra(Log, c.block()), c.scaled(c.Do(ir.Add, c.Do(ir.Mul, at, c.control(atStride)), c.strand()), 8), site}
}

// record notes in memory what the way back must know of an access.
func (c run) record(in *ir.Instr) {
	if c.r.logged[in] {
		room := c.Do(ir.Lt, c.Get(c.r.position), c.control(atCapacity))
		entry := c.nextInLog(in.Site)
		c.If(c.inPhase(Measuring), nil, func() {
			c.Check(room, ir.Site{Kind: ir.FaultPanic, Pos: in.Site.Pos, Text: unrepeatable})
			c.store(entry, c.values[in])
		})
	}
	if (in.Op == ir.Store || in.Op == ir.Atomic) && c.involved(in) && c.marked(in.Region) {
		c.atomic(ir.AtomicStore, c.perCell(Marks, cell{in.Region, c.value(in.Args[0]), in.Site}, 4), c.Const(ir.U32, 1))
	}
}

// enter appends a loop that will be gone back through, and keeps how it starts and how many trips it makes.
func (c run) enter(loop *ir.Instr, p *replay) {
	for _, v := range p.inputs {
		c.Set(companion(p.entry, v, v.Type), c.Get(c.variable(v)))
	}
	c.Set(p.started, c.Int(0))
	c.copy(loop, func(body []*ir.Instr) {
		c.Set(p.started, c.Do(ir.Add, c.Get(p.started), c.Int(1)))
		c.body(body, false)
	})
}
