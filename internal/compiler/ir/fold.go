package ir

import "slices"

// fold returns a simpler value with the same bits, or nil. It may reorder args.
func (b *Builder) fold(op Op, t Type, args []*Instr) *Instr {
	if !slices.ContainsFunc(args, func(a *Instr) bool { return a.Op != Const }) {
		var bits [3]uint64
		for i, a := range args {
			bits[i] = a.Bits
		}
		return b.Const(t, Eval(op, t, args[0].Type, bits[0], bits[1], bits[2]))
	}
	switch x := args[0]; {
	case op == Select:
		return b.foldSelect(x, args[1], args[2])
	case op == Convert:
		return b.foldConvert(t, x)
	case op == Bitcast && x.Op == Bitcast && x.Args[0].Type == t, op == Not && x.Op == Not:
		return x.Args[0]
	case op == Add && isEmptySum(x):
		return args[1]
	case op == Add && isEmptySum(args[1]):
		return x
	case op == FMA && isEmptySum(args[2]):
		return b.Do(Mul, x, args[1])
	case len(args) == 2 && !x.Type.IsFloat():
		if x.Op == Const && op.Commutes() {
			args[0], args[1] = args[1], args[0]
		}
		return b.foldInt(op, args[0], args[1])
	}
	return nil
}

// isEmptySum reports whether x is -0, the one float that changes no other by being added.
func isEmptySum(x *Instr) bool { return x.Type.IsFloat() && x.Is(1<<(x.Type.Width()-1)) }

func (b *Builder) foldInt(op Op, x, y *Instr) *Instr {
	ones := x.Type.Wrap(^uint64(0))
	switch {
	case y.Is(0) && slices.Contains([]Op{Add, Sub, Or, Xor, Shl, Shr}, op),
		y.Is(1) && (op == Mul || op == Div),
		y.Is(ones) && op == And,
		x == y && (op == And || op == Or || op == Min || op == Max):
		return x
	case y.Is(0) && (op == Mul || op == And), y.Is(ones) && op == Or:
		return y
	case op == And && x.Type == Bool && y.Op == And && slices.Contains(y.Args, x):
		return y
	case op == And && x.Type == Bool && y.Op == Not && y.Args[0].Op == And && y.Args[0].Args[0] == x:
		return b.Do(And, x, b.Do(Not, y.Args[0].Args[1]))
	case x == y && (op == Sub || op == Xor):
		return b.Const(x.Type, 0)
	case x == y && Eq <= op && op <= Le:
		return b.Bool(op == Eq || op == Le)
	case op == Lt && x.Type == U64 && isClampedBelow(x, y): // the check of s[min(i, uint(len(s)-1))]
		return b.Do(Ne, y, b.Const(U64, 0))
	case op == Sub && y.Op == Const:
		return b.Do(Add, x, b.Do(Neg, y))
	case op == Lt && x.Type == U64 && countsUpTo(x, y): // the check of s[i], for i := range s
		return b.Bool(true)
	case op == Sub: // such as the length of s[i*n:(i+1)*n]
		if d, cancelled := Difference(x, y); cancelled && len(d) <= 3 {
			return b.Sum(x.Type, d)
		}
	case op == Add && y.Op == Const && x.Op == Add && x.Args[1].Op == Const:
		return b.Do(Add, x.Args[0], b.Do(Add, x.Args[1], y))
	}
	return nil
}

// countsUpTo reports whether x counts from a constant that is not negative, by one, while it is below n.
func countsUpTo(x, n *Instr) bool {
	if x.Op != Convert || n.Op != Convert {
		return false
	}
	c := x.Args[0]
	return c.Op == Counter && c.Type == I64 && c.Bits == Below && c.Args[1].Op == Const && int64(c.Args[1].Bits) >= 0 && c.Args[2] == n.Args[0] && c.Args[3].Is(1)
}

// isClampedBelow reports whether x is an unsigned minimum with n-1, or with the
// low bits of n-1, and so less than n unless that is 0.
func isClampedBelow(x, n *Instr) bool {
	for x.Op == Convert && x.Type.IsInt() && x.Type.Size() == 8 && x.Args[0].Type.IsInt() {
		x = x.Args[0]
	}
	from64 := func(in *Instr) *Instr {
		if in.Op == Convert && in.Args[0].Type == I64 {
			return in.Args[0]
		}
		return in
	}
	return x.Op == Min && !x.Type.IsSigned() && slices.ContainsFunc(x.Args, func(last *Instr) bool {
		last = from64(last)
		return last.Op == Add && last.Args[0] == from64(n) && last.Args[1].Is(^uint64(0))
	})
}

func (b *Builder) foldSelect(cond, x, y *Instr) *Instr {
	switch {
	case cond.Is(1) || x == y:
		return x
	case cond.Is(0):
		return y
	case cond.Op == Not:
		return b.Do(Select, cond.Args[0], y, x)
	case x.Op == Select && x.Args[0] == cond:
		return b.Do(Select, cond, x.Args[1], y)
	case y.Op == Select && y.Args[0] == cond:
		return b.Do(Select, cond, x, y.Args[2])
	case x.Type == Bool && (x == cond || x.Is(1)):
		return b.Do(Or, cond, y)
	case x.Type == Bool && (y == cond || y.Is(0)):
		return b.Do(And, cond, x)
	case x.Type == Bool:
		return b.Do(Or, b.Do(And, cond, x), b.Do(And, b.Do(Not, cond), y))
	case x.Type.IsInt() && (cond.Op == Lt || cond.Op == Le):
		// A clamp written with if gets the range of one written with min.
		if cond.Args[0] == x && cond.Args[1] == y {
			return b.Do(Min, x, y)
		}
		if cond.Args[0] == y && cond.Args[1] == x {
			return b.Do(Max, x, y)
		}
	}
	return nil
}

func (b *Builder) foldConvert(t Type, x *Instr) *Instr {
	switch {
	case x.Type == t:
		return x
	case x.Op == Convert && x.Args[0].Type == t && x.Type.IsFloat() == t.IsFloat() && x.Type.Size() >= t.Size():
		return x.Args[0]
	case x.Op == Convert && t.IsInt() && x.Type.IsInt() && x.Args[0].Type.IsInt() && t.Size() < x.Type.Size():
		return b.Convert(t, x.Args[0])
	case t == F32 && Sqrt <= x.Op && x.Op <= RoundEven:
		// Package math has only float64, but for these the detour changes no bit.
		if wide := x.Args[0]; wide.Op == Convert && wide.Args[0].Type == F32 {
			return b.Do(x.Op, wide.Args[0])
		}
	}
	return nil
}
