package ir

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// maxShown bounds a program that is printed whole with what is wrong in it.
const maxShown = 400

// checkInTests panics if a test has built a program that is not valid.
func checkInTests(p *Program) {
	if !testing.Testing() {
		return
	}
	if err := p.Validate(); err != nil && Count(p.Body) <= maxShown {
		panic(fmt.Errorf("%w\n%s", err, p))
	} else if err != nil {
		panic(err)
	}
}

// Validate returns the first rule of the IR that p breaks, which is a bug in the
// pass that made it. It takes linear time. In tests, Builder.Program calls it.
func (p *Program) Validate() error {
	c := checker{Program: p, visible: map[*Instr]bool{}, open: map[*Label]bool{}}
	if _, err := c.body(p.Body); err != nil {
		return fmt.Errorf("invalid IR, which is a bug in Granary's compiler: %s: %w", p.describe(c.at), err)
	}
	return nil
}

type checker struct {
	*Program
	at *Instr
	// visible and open have all that has been met, and say whether it is still in scope.
	visible map[*Instr]bool
	open    map[*Label]bool
}

func (c *checker) body(body []*Instr) (left bool, err error) {
	for _, in := range body {
		c.at = in
		switch _, met := c.visible[in]; {
		case left:
			return false, errors.New("control has already left its body")
		case met:
			return false, errors.New("it stands in two places")
		case in.Op.IsLeaf():
			return false, errors.New("a leaf belongs to no body")
		}
		if err := c.instr(in); err != nil {
			return false, err
		}
		if left, err = c.flow(in); err != nil {
			return false, err
		}
		c.visible[in] = true
	}
	for _, in := range body {
		c.visible[in] = false
	}
	return left, nil
}

// flow checks labels and bodies, and reports whether in is one that Leaves.
func (c *checker) flow(in *Instr) (left bool, err error) {
	if len(in.Body) > 0 && !in.Op.IsConstruct() || len(in.Else) > 0 && in.Op != If {
		return false, errors.New("it can have no such body")
	}
	switch in.Op {
	case If:
		if left, err = c.body(in.Body); err != nil {
			return false, err
		}
		otherwise, err := c.body(in.Else)
		return left && otherwise, err
	case Block, Loop:
		if _, met := c.open[in.Label]; met || in.Label == nil {
			return false, errors.New("it has no label of its own")
		}
		c.open[in.Label] = true
		_, err = c.body(in.Body)
		c.open[in.Label] = false
		return false, err
	case Break:
		if !c.open[in.Label] {
			return false, errors.New("its label is not that of an enclosing block or loop")
		}
		return true, nil
	}
	return in.Op == Check && in.Args[0].Is(0), nil
}

func (c *checker) instr(in *Instr) error {
	if !in.Op.hasRow() {
		return errors.New("it has no row in the table of operations")
	}
	for i, a := range in.Args {
		switch {
		case a != nil && a.Op.IsLeaf():
			if err := c.instr(a); err != nil {
				return fmt.Errorf("argument %d: %w", i, err)
			}
		case !c.visible[a]:
			return fmt.Errorf("argument %d is not visible here", i)
		}
	}
	if err := c.fields(in); err != nil {
		return err
	}
	return typing(in)
}

// fields checks what an instruction has besides arguments and bodies.
func (c *checker) fields(in *Instr) error {
	switch op, r, s := in.Op, in.Region, in.Site; {
	case (in.Var != nil) != (op == Get || op == Set):
		return errors.New("a get and a set have a variable, and nothing else has")
	case r != nil && (r.ID >= len(c.Regions) || c.Regions[r.ID] != r), op == Const && in.Type == Ref && in.Bits > uint64(len(c.Regions)):
		return errors.New("its region is not one of the program's")
	case op == Clear && (r == nil || r.Space != Shared):
		return errors.New("it needs a shared region")
	case r != nil && op != Clear && !op.IsAccess():
		return errors.New("it can have no region")
	case in.Masked && (r == nil || !op.IsAccess()):
		return errors.New("only an access to a known region can have a mask")
	case s == nil && (op == Loop || op.IsCollective() || op == Send):
		return errors.New("it has lost its Go line")
	case s != nil && (op == Check || op == Send || op == Poll) && (s.ID >= len(c.Sites) || c.Sites[s.ID] != s):
		return errors.New("its site is not one of the program's")
	case op.is(dimension) && in.Bits > 2, op == Counter && in.Bits > DownTo, op == Atomic && in.Bits >= uint64(len(atomics)),
		op == Const && in.Type <= Ref && in.Bits != in.Type.Wrap(in.Bits):
		return fmt.Errorf("its bits, %#x, are out of range", in.Bits)
	}
	return nil
}

// signature returns the arguments that in should have.
func signature(in *Instr) []Type {
	args := slices.Clip(table[in.Op].args)
	switch in.Op {
	case Atomic:
		args = append(args, two[:atomics[in.Bits].operands]...)
	case Send:
		args = slices.Repeat([]Type{U64}, len(in.Args))
	}
	if in.Masked {
		return append(args, Bool)
	} else if in.Op.IsAccess() && in.Region == nil {
		return append(args, Ref)
	}
	return args
}

func typing(in *Instr) error {
	row, args := &table[in.Op], signature(in)
	if len(in.Args) != len(args) {
		return fmt.Errorf("it has %d arguments and takes %d", len(in.Args), len(args))
	}
	bound := tied
	if in.Var != nil {
		bound = in.Var.Type
	}
	fits := func(got, want Type) bool {
		if want == tied && bound == tied {
			bound = got
		}
		return got == want || row.class.has(got) && (want == free || want == tied && got == bound)
	}
	if !fits(in.Type, row.result) {
		return fmt.Errorf("its result cannot be %s", in.Type)
	}
	for i, a := range in.Args {
		if !fits(a.Type, args[i]) || in.Op == Bitcast && (a.Type.Size() != in.Type.Size() || a.Type.IsFloat() == in.Type.IsFloat()) {
			return fmt.Errorf("argument %d cannot be %s", i, a.Type)
		}
	}
	return nil
}
