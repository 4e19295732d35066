package derive

import "github.com/granary/granary/internal/compiler/ir"

// A tangents follows each instruction of the kernel with its derivative.
type tangents struct {
	copier
	ofValue map[*ir.Instr]*ir.Instr
	ofVar   map[*ir.Var]*ir.Var
}

func (w *writer) forward() {
	t := tangents{w.copier(w.leaf), map[*ir.Instr]*ir.Instr{}, map[*ir.Var]*ir.Var{}}
	w.eachItem(func() { t.body(w.program.Body) })
}

// companion returns the variable that stands beside another.
func companion[K comparable](vars map[K]*ir.Var, of K, t ir.Type) *ir.Var {
	if vars[of] == nil {
		vars[of] = &ir.Var{Type: t}
	}
	return vars[of]
}

func (t tangents) of(x *ir.Instr) *ir.Instr {
	switch {
	case !t.active(x):
		return t.Float(x.Type, 0)
	case x.Op == ir.Arg:
		return t.load(cell{t.extra(Shadow, t.block()), t.Int(int64(x.Bits)), t.site}, x.Type)
	}
	return t.ofValue[x]
}

func (t tangents) body(body []*ir.Instr) {
	for _, in := range body {
		if t.Unreachable() {
			return
		}
		if t.copy(in, t.body); t.involved(in) {
			t.ofValue[in] = t.tangent(in)
		}
	}
}

func (t tangents) tangent(in *ir.Instr) *ir.Instr {
	shadow := func() cell { return cell{t.shadow(in.Region), t.value(in.Args[0]), in.Site} }
	switch in.Op {
	case ir.Get:
		return t.Get(companion(t.ofVar, in.Var, in.Var.Type))
	case ir.Set:
		t.Set(companion(t.ofVar, in.Var, in.Var.Type), t.of(in.Args[0]))
	case ir.Load:
		return t.load(shadow(), in.Type)
	case ir.Store:
		t.store(shadow(), t.of(in.Args[1]))
	case ir.Clear:
		t.Emit(ir.Instr{Op: ir.Clear, Region: t.shadow(in.Region), Site: in.Site})
	case ir.Atomic:
		if in.Region.Space == ir.Param {
			t.add(cell{in.Region, t.value(in.Args[0]), in.Site}, t.plus(t.of(in.Args[1])))
		} else {
			t.atomic(ir.AtomicAdd, shadow(), t.of(in.Args[1]))
		}
	default:
		sum := nothing(t.Builder, in.Type)
		for _, i := range inputs(in) {
			if !t.active(in.Args[i]) {
				continue
			}
			d := t.of(in.Args[i])
			if more := chain(t.Builder, in, i, d, sum, t.value); isLinear(in) {
				sum = more
			} else { // what stands still moves nothing, even by a slope that is not finite
				sum = unlessZero(t.Builder, d, sum, more)
			}
		}
		return sum
	}
	return nil
}
