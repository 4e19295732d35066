package lower

import (
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

// maxOperands bounds the parameters of an element function.
const maxOperands = 3

// A SlotKind says where the value of a Slot lies.
type SlotKind uint8

// All kinds but Local are parameters of the fused kernel, in the order of the slots.
const (
	// Local is a value between two calls, which never reaches memory.
	Local SlotKind = iota
	// Elements is a slice, of which each work-item has the element at its x.
	Elements
	// Broadcast is a slice whose first element all work-items read.
	Broadcast
	// Constant is an argument that is not a slice.
	Constant
)

// A Slot is a variable of a fused kernel. One of kind Elements is loaded if a call
// reads it before any writes it, and stored at the end if one writes it.
type Slot struct {
	Name string
	Kind SlotKind
}

// A Call applies an element function to slots, by their indexes.
type Call struct {
	Unit     *source.Unit
	Entry    source.Entry
	TypeArgs []string
	Args     []int
	Result   int
}

// fusion is what the lowerers of the calls share. Each call has a lowerer of its
// own, since each function was type-checked apart, so only scalars and places
// pass between them.
type fusion struct {
	*Kernel
	slots []fusedSlot
	x     *ir.Instr
}

type fusedSlot struct {
	Slot
	shape *shape

	param   Param
	current *value
	written bool
}

// Fuse translates calls of element functions into one kernel that makes them in
// turn. firstSites has, for each call, the ID of the first Site that may be its.
func Fuse(slots []Slot, calls []Call) (k *Kernel, firstSites []int, err error) {
	f := &fusion{Kernel: new(Kernel)}
	for _, s := range slots {
		f.slots = append(f.slots, fusedSlot{Slot: s})
	}
	lowerers := make([]*lowerer, len(calls))
	for i, c := range calls {
		l := newLowerer(c.Unit, c.Entry)
		if lowerers[i] = l; i > 0 {
			l.Builder, l.tables = lowerers[0].Builder, lowerers[0].tables
		}
		if l.attempt(true, func() { f.declare(l, c) }); l.errs != nil {
			return nil, nil, l.errs.Err()
		}
	}
	for i, l := range lowerers {
		firstSites = append(firstSites, len(l.Program().Sites))
		l.attempt(true, func() {
			if i == 0 {
				f.layOut(l)
			} else {
				l.tableBytes = lowerers[i-1].tableBytes
			}
			if f.call(l, calls[i]); i == len(calls)-1 {
				f.store(l)
			}
		})
		if l.errs != nil {
			return nil, nil, l.errs.Err()
		}
	}
	f.Program = lowerers[0].Program()
	return f.Kernel, firstSites, nil
}

// declare checks a function, and gives its slots their types.
func (f *fusion) declare(l *lowerer, c Call) {
	fn, sig := l.entry.Func, l.instantiate(c.TypeArgs)
	if n := sig.Params().Len(); n < 1 || n > maxOperands || sig.Results().Len() != 1 || sig.Variadic() {
		l.refuse(fn.Pos(), "element function %s must have 1 to %d parameters and one result; gather more in a struct", fn.Name(), maxOperands)
	}
	if len(c.Args) != sig.Params().Len() {
		l.refuse(fn.Pos(), "%s has %d parameters and was given %d arguments", fn.Name(), sig.Params().Len(), len(c.Args))
	}
	if l.vet(); l.errs != nil {
		return
	}
	indexes := append(slices.Clone(c.Args), c.Result)
	for i, v := range append(slices.Collect(sig.Params().Variables()), sig.Results().At(0)) {
		if !isPlain(v.Type()) || l.shape(v.Type()).size == 0 {
			l.refuse(v.Pos(), "%s has type %s here; an element function takes and returns numbers, bools, and structs and arrays of them, so write a kernel for anything else", fn.Name(), typeName(v.Type()))
		}
		switch s, slot := l.shape(v.Type()), &f.slots[indexes[i]]; {
		case slot.shape == nil:
			slot.shape, slot.param = s, Param{Name: slot.Name, Type: v.Type(), Size: s.size}
		case s.size != slot.shape.size || s.count != slot.shape.count || !s.large() && !slices.Equal(s.layout(), slot.shape.layout()):
			l.refuse(v.Pos(), "%s takes %s for a %s, and another function for a %s", fn.Name(), slot.Name, typeName(v.Type()), typeName(slot.param.Type))
		}
	}
}

// layOut places the parameters, and checks the slices' lengths once for all calls.
func (f *fusion) layOut(l *lowerer) {
	pos := l.entry.Func.Pos()
	block := &ir.Region{Space: ir.Args, Name: "args"}
	ref := l.AddRegion(block)
	f.x = l.Leaf(ir.Global, ir.I64, 0)
	for i := range f.slots {
		s := &f.slots[i]
		p := &s.param
		switch p.Offset = block.Size; s.Kind {
		case Local:
			continue
		case Constant:
			s.current = &value{shape: s.shape, at: &place{ref, l.Int(p.Offset)}}
			block.Size += alignUp(p.Size, 8)
		default:
			p.Region = &ir.Region{Space: ir.Param, Name: p.Name, Size: p.Size, Offset: p.Offset}
			l.AddRegion(p.Region)
			n := l.Leaf(ir.Arg, ir.I64, uint64(p.Offset)+8)
			l.Check(l.Do(ir.Lt, l.Convert(ir.U64, f.index(l, s)), l.Convert(ir.U64, n)), ir.Site{Kind: ir.FaultIndex, Pos: l.position(pos), Text: p.Name}, f.index(l, s), n)
			block.Size += 16
		}
		if block.Size > MaxArgBytes || p.Size >= hugeSize {
			l.refuse(pos, "%s takes the arguments past %d bytes; pass large data as a slice", p.Name, MaxArgBytes)
		}
		f.Params = append(f.Params, *p)
	}
	f.ArgBytes = block.Size
}

func (f *fusion) index(l *lowerer, s *fusedSlot) *ir.Instr {
	if s.Kind == Broadcast {
		return l.Int(0)
	}
	return f.x
}

func (f *fusion) element(l *lowerer, s *fusedSlot) value {
	return l.element(place{l.Ref(s.param.Region), l.Int(0)}, s.shape, f.index(l, s))
}

func (f *fusion) call(l *lowerer, c Call) {
	pos := l.entry.Func.Pos()
	var args []value
	for _, i := range c.Args {
		s := &f.slots[i]
		if s.current == nil {
			s.set(l.read(f.element(l, s), pos))
		}
		args = append(args, *s.current)
	}
	result := &f.slots[c.Result]
	result.set(l.invoke(&function{obj: l.entry.Func, env: l.frame.env}, args, pos)[0])
	result.written = true
}

// set keeps a callee from taking the value's memory over, as several may read it.
func (s *fusedSlot) set(v value) {
	v.temporary = false
	s.current = &v
}

// store comes after every load, so that a result may lie where an operand does.
func (f *fusion) store(l *lowerer) {
	for i := range f.slots {
		if s := &f.slots[i]; s.written && s.Kind == Elements {
			l.write(f.element(l, s), *s.current, l.entry.Func.Pos())
		}
	}
}
