package lower

import (
	"go/token"
	"go/types"
	"path"
	"reflect"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/ringloop"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/ring/layout"
)

// RingLoop is what the kernel of some rings is made from, besides the source of package ringloop.
type RingLoop struct {
	Target ringloop.Target
	Shape  *layout.Shape
	// Handlers are optimised, and in the order of the shape's rings.
	Handlers []*ir.Handler
	// Undoable has their stores that need an undo record.
	Undoable map[*ir.Instr]bool
}

// loopState is what lowering the kernel of rings adds to lowering a kernel.
type loopState struct {
	RingLoop
	rings     []ringloop.RingSizes
	arguments [layout.Args]*ir.Instr
	onChip    *ir.Instr
}

// LowerRingLoop translates the kernel of some rings, whose entry takes a worker's number and a task. The
// program's first regions are the memory arguments, and the task is its only Arg. Goroutines may share the unit.
func LowerRingLoop(u *source.Unit, e source.Entry, r RingLoop) (*ir.Program, error) { //nolint:revive // Lower is for kernels
	l := newLowerer(u, e)
	sizes, rings := ringloop.Measure(r.Target, r.Shape)
	l.trusted = &loopState{RingLoop: r, rings: rings}
	for i := range l.trusted.arguments {
		l.trusted.arguments[i] = l.Ref(l.ringRegion("memory", 1))
	}
	l.attempt(true, func() {
		variable, params := e.Func.Pkg().Scope().Lookup("sizes"), e.Func.Signature().Params()
		l.globals[variable] = l.known(l.shape(variable.Type()), sizes)
		l.vet()
		worker := scalarValue(l.shape(params.At(0).Type()), l.Convert(ir.U32, l.Leaf(ir.Global, ir.I64, 0)))
		l.invoke(&function{obj: e.Func}, []value{worker, scalarValue(l.shape(params.At(1).Type()), l.Leaf(ir.Arg, ir.U64, 0))}, e.Func.Pos())
	})
	if err := l.errs.Err(); err != nil {
		return nil, err
	}
	return l.Program(), nil
}

// known returns a struct of the compiler's own as constants.
func (l *lowerer) known(s *shape, x any) value {
	v, parts := value{shape: s}, s.layout()
	var add func(reflect.Value)
	add = func(f reflect.Value) {
		switch {
		case f.Kind() == reflect.Struct:
			for i := range f.NumField() {
				add(f.Field(i))
			}
		case f.Kind() == reflect.Bool:
			v.parts = append(v.parts, l.Bool(f.Bool()))
		default:
			v.parts = append(v.parts, l.Const(parts[len(v.parts)].t, f.Convert(reflect.TypeFor[uint64]()).Uint()))
		}
	}
	add(reflect.ValueOf(x))
	return v
}

// isLoopIntrinsic is never true while a user's code is lowered.
func (l *lowerer) isLoopIntrinsic(fn *types.Func) bool {
	return l.trusted != nil && path.Base(l.unit.Position(fn.Pos()).Filename) == "intrinsics.go"
}

// loopIntrinsic lowers a function of ringloop/intrinsics.go.
func (l *lowerer) loopIntrinsic(fn *types.Func, args []value, pos token.Pos) []value {
	k := l.trusted
	var s *shape
	if results := fn.Signature().Results(); results.Len() > 0 {
		s = l.shape(results.At(0).Type())
	}
	access := func(op ir.Op, t ir.Type, bits uint64) *ir.Instr {
		p := args[0].target()
		return l.Emit(ir.Instr{Op: op, Type: t, Bits: bits, Args: append(append([]*ir.Instr{p.offset}, scalarsOf(args[1:])...), p.ref)})
	}
	var x *ir.Instr
	switch fn.Name() {
	case "sizesOf":
		return []value{l.sizesOf(s, args[0].one())}
	case "argument":
		return []value{pointerValue(s, place{k.arguments[args[0].one().Bits], l.Int(0)})}
	case "at":
		p := args[0].target()
		if p.offset = l.Do(ir.Add, p.offset, l.Convert(ir.I64, args[1].one())); k.Target.Addresses && !p.offset.Is(0) {
			p = place{l.Emit(ir.Instr{Op: ir.Offset, Type: ir.Ref, Args: []*ir.Instr{p.ref, p.offset}}), l.Int(0)}
		}
		return []value{pointerValue(s, p)}
	case "onChip":
		if k.onChip == nil {
			k.onChip = l.AddRegion(&ir.Region{Space: ir.Shared, Name: "asked", Size: int64(args[0].one().Bits)})
		}
		return []value{pointerValue(s, place{k.onChip, l.Int(0)})}
	case "handle":
		x = l.handle(args[0], args[1].one(), args[2], pos)
	case "peek":
		x = access(ir.Load, ir.U32, ir.Relaxed)
	case "loadMapped":
		x = access(ir.Load, ir.U64, ir.Mapped)
	case "storeMapped":
		access(ir.Store, ir.Void, ir.Mapped)
	case "prefetch":
		access(ir.Prefetch, ir.Void, 0)
	case "rarely":
		x = l.rarely(args[0].one())
	case "pause":
		if k.Target.Hints {
			l.Emit(ir.Instr{Op: ir.Pause})
		}
	case "groupLen":
		x = l.Leaf(ir.GroupLen, ir.I64, 0)
	case "vote":
		x = l.Emit(ir.Instr{Op: ir.Vote, Type: ir.Bool, Args: scalarsOf(args), Site: l.site(pos)})
	default:
		l.refuse(pos, "%s is no intrinsic", fn.Name())
	}
	if s == nil {
		return nil
	}
	return []value{scalarValue(s, x)}
}

func (l *lowerer) rarely(x *ir.Instr) *ir.Instr {
	if !l.trusted.Target.Hints {
		return x
	}
	return l.Emit(ir.Instr{Op: ir.Rarely, Type: ir.Bool, Args: []*ir.Instr{x}})
}

func (l *lowerer) sizesOf(s *shape, ring *ir.Instr) value {
	v := l.known(s, l.trusted.rings[0])
	for i, r := range l.trusted.rings[1:] {
		is := l.Do(ir.Eq, ring, l.Const(ir.U32, uint64(i+1)))
		for j, x := range l.known(s, r).parts {
			v.parts[j] = l.Do(ir.Select, is, x, v.parts[j])
		}
	}
	return v
}
