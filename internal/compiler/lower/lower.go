// Package lower translates type-checked Go into IR.
//
// Every call is inlined, so that generic code, function values and pointers
// all come down to scalars, and a work-item needs no stack of calls.
package lower

import (
	"go/ast"
	"go/token"
	"go/types"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/source"
)

const (
	// MaxSteps bounds the syntax visited and the instructions made, with every
	// helper inlined.
	MaxSteps = 400_000
	// MaxCallDepth bounds a chain of calls.
	MaxCallDepth = 64
	// MaxLocalBytes bounds one local variable.
	MaxLocalBytes = 32 << 10
	// MaxSharedBytes bounds a group's shared memory; every CUDA device has this much.
	MaxSharedBytes = 48 << 10
	// MaxTableBytes bounds all the constant tables of a kernel.
	MaxTableBytes = 1 << 20
	// MaxArgBytes bounds the argument block.
	MaxArgBytes = 64 << 10
)

type lowerer struct {
	*ir.Builder
	unit  *source.Unit
	info  *types.Info
	entry source.Entry
	errs  source.Errors

	frame *frame
	scope *ir.Scope
	// loops counts the loops made so far, which tells a loop if it has others inside.
	loops int
	steps int

	shapes   map[shapeKey]*shape
	mutable  map[types.Object]bool
	globals  map[types.Object]value
	initials map[types.Object]global
	tables   map[string]*ir.Instr
	params   []*ir.Region
	// exchanges has the memory of kernels.exchange, by the size of an element.
	exchanges map[int64]place
	// args is a kernel's argument block.
	args *ir.Region
	log  Log
	// initialising is set while the initial value of a package variable is worked out.
	initialising bool
	// annotating is set where Slopes are wanted: in what is to be differentiated, outside functions with rules.
	annotating bool
	// ring is nil in a kernel.
	ring *ringState
	// trusted is nil but in the kernel of rings, which has no checks, polls or limit of size.
	trusted *loopState

	sharedBytes, tableBytes int64
}

// frame is one inlined call.
type frame struct {
	// outer is the frame in which a function literal was written.
	outer *frame
	env   *typeEnv
	vars  map[types.Object]value
	depth int
	// blame is the user's call that led into our own library. Faults and
	// refusals in there are reported at that call.
	blame token.Pos
	// spelled has the user's words for the parameters of a function of our library.
	spelled map[types.Object]string

	// pairing is set in kernels.pairUp, in whose loop no two work-items touch one slot. scope is that of the call.
	pairing bool
	scope   *ir.Scope

	exit    *ir.Label
	results []value
	targets []target
	// early holds the operands that are evaluated ahead of their expression.
	early map[ast.Expr][]value
}

func newLowerer(u *source.Unit, e source.Entry) *lowerer {
	return &lowerer{
		Builder: ir.NewBuilder(&ir.Program{Group: e.Group}),
		unit:    u, info: u.Info, entry: e, annotating: e.Derived,
		frame:  newFrame(nil),
		shapes: map[shapeKey]*shape{}, mutable: map[types.Object]bool{},
		globals: map[types.Object]value{}, initials: map[types.Object]global{}, tables: map[string]*ir.Instr{}, exchanges: map[int64]place{},
	}
}

func newFrame(env *typeEnv) *frame {
	return &frame{env: env, vars: map[types.Object]value{}, early: map[ast.Expr][]value{}}
}

// A refusal unwinds to the enclosing statement, so that the next one is still
// looked at. A fatal one, for a limit, unwinds all the way.
type refusal struct{ fatal bool }

func (l *lowerer) position(pos token.Pos) token.Position {
	if l.frame.blame.IsValid() {
		pos = l.frame.blame
	}
	return l.unit.Position(pos)
}

func (l *lowerer) report(pos token.Pos, format string, args ...any) {
	e := l.unit.Errorf(pos, format, args...)
	e.Pos = l.position(pos)
	l.errs = append(l.errs, e)
}

func (l *lowerer) refuse(pos token.Pos, format string, args ...any) {
	l.report(pos, format, args...)
	panic(refusal{})
}

func (l *lowerer) giveUp(pos token.Pos, format string, args ...any) {
	l.report(pos, format, args...)
	panic(refusal{fatal: true})
}

// attempt runs f and stops a refusal there; a fatal one only if outermost.
func (l *lowerer) attempt(outermost bool, f func()) {
	frame, scope, targets := l.frame, l.scope, l.frame.targets
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			if r.fatal && !outermost {
				panic(r)
			}
			l.frame, l.scope, frame.targets = frame, scope, targets
		default:
			panic(r)
		}
	}()
	f()
}

func (l *lowerer) step(pos token.Pos) {
	if l.steps++; l.steps+l.Made > MaxSteps && l.trusted == nil {
		l.giveUp(pos, "%s is too large with its helpers inlined (the limit is %d operations); call a large helper from a loop, not from many places", l.entry.Name, MaxSteps)
	}
}

func (l *lowerer) check(ok *ir.Instr, pos token.Pos, kind ir.FaultKind, about ast.Expr, operands ...*ir.Instr) {
	if ok.Is(1) || l.trusted != nil {
		return
	}
	site := ir.Site{Kind: kind, Pos: l.position(pos), Unsigned: len(operands) > 0 && !operands[0].Type.IsSigned()}
	if about != nil {
		site.Text = l.spell(about)
	}
	l.Check(ok, site, operands...)
}

// spell names an operand as the user wrote it, though it may have passed into our library.
func (l *lowerer) spell(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.Ident:
		for f := l.frame; f != nil; f = f.outer {
			if text, ok := f.spelled[l.info.Uses[e]]; ok {
				return text
			}
		}
	case *ast.SelectorExpr:
		if l.frame.blame.IsValid() {
			return l.spell(e.X) + "." + e.Sel.Name
		}
	}
	return abridge(e)
}

func abridge(e ast.Expr) string {
	text := []rune(types.ExprString(e))
	if len(text) > 48 {
		return string(text[:45]) + "..."
	}
	return string(text)
}

func (l *lowerer) site(pos token.Pos) *ir.Site {
	return &ir.Site{Pos: l.position(pos), Alone: l.frame.pairing && l.scope != l.frame.scope}
}
