package lower

import (
	"go/token"
	"go/types"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/ring/layout"
)

// A splice copies one handler into the kernel of its rings. The handler's memory becomes places in the kernel's
// arguments, and its faults, steps and sends become calls of the methods of a ringloop.host.
type splice struct {
	*lowerer
	*ir.Handler
	ring       int
	host, call value
	pos        token.Pos
	status     *ir.Var
	exit       *ir.Label

	places map[*ir.Region]place
	// lengths has those of the buffers, by the offset of their Arg.
	lengths map[uint64]*ir.Instr
	values  map[*ir.Instr]*ir.Instr
	vars    map[*ir.Var]*ir.Var
	labels  map[*ir.Label]*ir.Label
}

// handle runs the handler of a ring, and returns its status.
func (l *lowerer) handle(host value, ring *ir.Instr, call value, pos token.Pos) *ir.Instr {
	handlers, status := l.trusted.Handlers, &ir.Var{Type: ir.U32}
	l.Set(status, l.Const(ir.U32, uint64(layout.StatusOK)))
	l.Construct(ir.Block, func(exit *ir.Label) {
		for i, h := range handlers {
			l.If(l.Do(ir.Or, l.Bool(i == len(handlers)-1), l.Do(ir.Eq, ring, l.Const(ir.U32, uint64(i)))), func() {
				s := &splice{
					lowerer: l, Handler: h, ring: i, host: host, call: call, pos: pos, status: status, exit: exit,
					places: map[*ir.Region]place{}, lengths: map[uint64]*ir.Instr{},
					values: map[*ir.Instr]*ir.Instr{}, vars: map[*ir.Var]*ir.Var{}, labels: map[*ir.Label]*ir.Label{},
				}
				s.locateMemory()
				s.copy(h.Program.Body)
				l.Break(exit)
			}, nil)
		}
	})
	return l.Get(status)
}

func (s *splice) link(handle uint64) int { return s.trusted.Shape.Rings[s.ring].Links[handle] }

func (s *splice) locateMemory() {
	regions := map[string]*ir.Region{"state": s.State, "message": s.Message, "reply": s.Reply, "outgoing": s.Outgoing, "clock": s.Clock}
	for i, fields := 0, s.call.goType.Underlying().(*types.Struct); i < fields.NumFields(); i++ {
		if r := regions[fields.Field(i).Name()]; r != nil {
			s.places[r] = s.field(s.call, i).target()
		}
	}
	for i, h := range s.Handles {
		if h.Kind == ir.Buffer {
			buffer := s.ask("buffer", s.link(uint64(i)))
			s.places[h.Region], s.lengths[8*uint64(i)] = buffer[0].target(), buffer[1].one()
		}
	}
}

// ask calls a method of the host. An argument is a value, an instruction or a constant.
func (s *splice) ask(name string, args ...any) []value {
	method, _, _ := types.LookupFieldOrMethod(s.host.elem().goType, true, s.entry.Func.Pkg(), name)
	values := make([]value, len(args))
	for i, arg := range args {
		param := s.shape(method.(*types.Func).Signature().Params().At(i).Type())
		switch arg := arg.(type) {
		case value:
			values[i] = arg
		case *ir.Instr:
			values[i] = scalarValue(param, s.Convert(param.scalar, arg))
		default:
			values[i] = scalarValue(param, s.Const(param.scalar, uint64(arg.(int))))
		}
	}
	return s.invoke(s.method(s.host, method.(*types.Func), s.pos), values, s.pos)
}

// faultIf ends the handler, with two operands, if a condition holds.
func (s *splice) faultIf(cond *ir.Instr, status layout.Status, site *ir.Site, a, b any) {
	s.If(s.rarely(cond), func() {
		s.ask("blame", site.ID, a, b)
		s.Set(s.status, s.Const(ir.U32, uint64(status)))
		s.Break(s.exit)
	}, nil)
}

// untagged is the type that a handler's value has in the kernel. Its pointers have
// been resolved, so its Refs are only numbers, and are kept apart from the kernel's own.
func untagged(t ir.Type) ir.Type {
	if t == ir.Ref {
		return ir.U64
	}
	return t
}

func (s *splice) value(old *ir.Instr) *ir.Instr {
	switch old.Op {
	case ir.Const:
		return s.Const(untagged(old.Type), old.Bits)
	case ir.Arg:
		return s.lengths[old.Bits]
	}
	return s.values[old]
}

func (s *splice) copy(body []*ir.Instr) {
	for _, old := range body {
		if s.Unreachable() {
			return
		}
		in := *old
		in.Type, in.Label, in.Args = untagged(old.Type), s.labels[old.Label], make([]*ir.Instr, len(old.Args))
		for i, a := range old.Args {
			in.Args[i] = s.value(a)
		}
		s.values[old] = s.instruction(old, in)
	}
}

// instruction appends the new form of old, given that with its arguments translated.
func (s *splice) instruction(old *ir.Instr, in ir.Instr) *ir.Instr {
	enter := func(l *ir.Label) {
		s.labels[old.Label] = l
		s.copy(old.Body)
	}
	switch in.Op {
	case ir.If:
		s.If(in.Args[0], func() { s.copy(old.Body) }, func() { s.copy(old.Else) })
	case ir.Block:
		s.Construct(ir.Block, enter)
	case ir.Loop:
		s.Loop(old.Site, enter)
	case ir.Check:
		s.faultIf(s.Do(ir.Not, in.Args[0]), layout.StatusFault, in.Site, in.Args[1], in.Args[2])
	case ir.Poll:
		if spent := s.ask("spend")[0].one(); in.Site != nil {
			s.faultIf(spent, layout.StatusBudget, in.Site, 0, 0)
		}
	case ir.Delete:
		s.ask("remove")
	case ir.Send:
		return s.send(in)
	case ir.Load, ir.Store:
		if s.trusted.Undoable[old] {
			s.ask("save", s.call, s.ring, in.Args[0])
		}
		return s.access(in)
	case ir.Get, ir.Set:
		if s.vars[old.Var] == nil {
			s.vars[old.Var] = &ir.Var{Type: untagged(old.Var.Type)}
		}
		in.Var = s.vars[old.Var]
		return s.Emit(in)
	default:
		return s.Emit(in)
	}
	return nil
}

func (s *splice) access(in ir.Instr) *ir.Instr {
	if in.Region == s.Key {
		return s.ask("keyWord", s.call, s.ring, int(in.Args[0].Bits/8))[0].one()
	}
	at, placed := s.places[in.Region]
	if !placed { // a local or a table
		at = place{s.AddRegion(new(*in.Region)), s.Int(0)}
		s.places[in.Region] = at
	}
	in.Region, in.Args[0] = nil, s.Do(ir.Add, at.offset, in.Args[0])
	in.Args = append(in.Args, at.ref)
	return s.Emit(in)
}

func (s *splice) send(in ir.Instr) *ir.Instr {
	link, words := s.link(in.Bits), in.Args
	add := func(op layout.Op, ring int) *ir.Instr {
		payload := s.ask("add", int(op), ring)[0].one()
		s.faultIf(s.Do(ir.Eq, payload, s.Int(0)), layout.StatusOverflow, in.Site, 0, 0)
		return payload
	}
	if len(words) == 0 {
		payload := add(layout.OpPublish, s.ring)
		s.ask("address", s.call, payload, s.ring, link)
		return payload
	}
	s.faultIf(s.Do(ir.Not, s.ask("fits", link, words[0])[0].one()), layout.StatusBadKey, in.Site, words[0], link)
	payload, target := add(layout.OpTell, link), &s.trusted.Shape.Rings[link]
	for i, word := range words[target.FirstWord():][:target.KeyWords] {
		s.ask("setKey", s.call, payload, i, word)
	}
	return payload
}
