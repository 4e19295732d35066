package spirv

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/granary/granary/internal/compiler/ir"
)

// The program runs on a device whose own quotients and roots are up to 4 ulps off.
func TestQuotientsAndRootsAreMended(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, typ := range []ir.Type{ir.F32, ir.F64} {
		infinity := typ.FloatBits(math.Inf(1))
		unit := infinity & -infinity
		operand := func() uint64 {
			exponent := [...]uint64{0, unit * random.Uint64N(4), typ.FloatBits(1) + unit*random.Uint64N(4), infinity - unit*random.Uint64N(3), random.Uint64() & infinity}[random.IntN(5)]
			fraction := [...]uint64{0, random.Uint64N(4), unit - 1 - random.Uint64N(4), random.Uint64N(unit), random.Uint64N(unit) >> random.IntN(23)}[random.IntN(5)]
			return random.Uint64N(2)<<(typ.Width()-1) | exponent | fraction
		}
		for _, op := range []ir.Op{ir.Div, ir.Sqrt} {
			s := &shader{Copier: ir.NewCopier(new(ir.Program))}
			x, y := s.Leaf(ir.Arg, typ, 0), s.Leaf(ir.Arg, typ, 8)
			result, body, values := s.rounded(op, x, y), s.Program().Body, map[*ir.Instr]uint64{}
			for range 20_000 {
				values[x], values[y] = operand(), operand()
				for _, in := range body {
					var args [3]uint64
					for i, a := range in.Args {
						if args[i] = values[a]; a.Op == ir.Const {
							args[i] = a.Bits
						}
					}
					v := ir.Eval(in.Op, in.Type, in.Args[0].Type, args[0], args[1], args[2])
					if (in.Op == ir.Div || in.Op == ir.Sqrt) && v&infinity != 0 && v&infinity != infinity {
						v += random.Uint64N(9) - 4
					}
					values[in] = v
				}
				got, want := values[result], ir.Eval(op, typ, typ, values[x], values[y], 0)
				if got != want && (!math.IsNaN(typ.Float(got)) || !math.IsNaN(typ.Float(want))) {
					t.Fatalf("%s of %#x and %#x is %#x, want %#x", op, values[x], values[y], got, want)
				}
			}
		}
	}
}
