package vulkan

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/emit/spirv"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/vk"
)

// Vulkan lets a driver do much to floats that Go does not, and some drivers end a long loop in silence.
// So each device computes a sample, which is compared with ir.Eval.
const (
	probeItems, probeThreads = 2048, 64
	// probeTrips is some milliseconds of one work-item. Mesa 22 stops at 65,535.
	probeTrips = 1 << 19
)

// findings has a finding for float32 and all else, and one for float64.
type findings [2]finding

type finding struct {
	// wrong rules the device out, in words that follow "it".
	wrong []string
	// loose says that quotients or roots are among those. flushes says that results differ where a denormal has a part.
	loose, flushes bool
}

// A sample is a work-item's memory.
type sample struct {
	operands      [3]uint64
	trips, looped uint64
	results       [36]uint64
}

// A trial is an expression of a sample's operands, with what it means if that comes out wrong.
type trial struct {
	value *ir.Instr
	wrong string
}

func trialsOf(b *ir.Builder, t ir.Type, operand func(ir.Type, int) *ir.Instr) (list []trial) {
	x, y, z := operand(t, 0), operand(t, 1), operand(t, 2)
	add := func(wrong string, values ...*ir.Instr) {
		for _, v := range values {
			list = append(list, trial{v, fmt.Sprintf(wrong, fmt.Sprint("float", t.Width()))})
		}
	}
	for _, op := range []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Eq, ir.Ne, ir.Lt, ir.Le} {
		add("gets "+op.String()+" of %s wrong", b.Do(op, x, y))
	}
	for _, op := range []ir.Op{ir.Sqrt, ir.Neg, ir.Abs, ir.Floor, ir.Ceil, ir.Trunc, ir.RoundEven} {
		add("gets "+op.String()+" of %s wrong", b.Do(op, x))
	}
	for _, other := range []ir.Type{ir.I32, ir.U32, ir.I64, ir.U64, ir.F32} {
		add("converts %s wrongly", b.Convert(other, x), b.Convert(t, operand(other, 0)))
	}
	add("does not fuse fma of %s", b.Do(ir.FMA, x, y, z))
	add("fuses a product and a sum of %s unasked", b.Do(ir.Add, b.Do(ir.Mul, z, y), x))
	zero := b.Float(t, 0)
	add("simplifies %s as if it were exact",
		b.Do(ir.Sub, b.Do(ir.Add, x, z), z), b.Do(ir.Mul, x, zero), b.Do(ir.Add, x, zero), b.Do(ir.Ne, x, x),
		b.Do(ir.Select, b.Do(ir.Lt, x, z), x, z), b.Convert(t, b.Convert(ir.F32, y)), b.Convert(t, b.Convert(ir.I32, y)))
	return list
}

// expected returns the right value of an expression, and whether a denormal has a part in it.
func (s *sample) expected(in *ir.Instr, operands map[*ir.Instr]int) (bits uint64, denormal bool) {
	switch in.Op {
	case ir.Const:
		bits = in.Bits
	case ir.Load:
		bits = in.Type.Wrap(s.operands[operands[in]])
	default:
		var args [3]uint64
		for i, a := range in.Args {
			small := false
			args[i], small = s.expected(a, operands)
			denormal = denormal || small
		}
		bits = ir.Eval(in.Op, in.Type, in.Args[0].Type, args[0], args[1], args[2])
	}
	return bits, denormal || in.Type.Denormal(bits)
}

const loopFactor = 6364136223846793005

// A survey is the trials of one type of float, and a long loop.
type survey struct {
	module   string
	trials   []trial
	operands map[*ir.Instr]int
}

func newSurvey(t ir.Type) *survey {
	v, b, memory := &survey{operands: map[*ir.Instr]int{}}, ir.NewBuilder(new(ir.Program)), &ir.Region{Size: 1}
	b.AddRegion(memory)
	var s sample
	at := func(field uintptr) *ir.Instr {
		return b.Do(ir.Add, b.Do(ir.Mul, b.Leaf(ir.Global, ir.I64, 0), b.Int(int64(unsafe.Sizeof(s)))), b.Int(int64(field)))
	}
	load := func(t ir.Type, field uintptr) *ir.Instr {
		return b.Emit(ir.Instr{Op: ir.Load, Type: t, Region: memory, Args: []*ir.Instr{at(field)}})
	}
	store := func(field uintptr, v *ir.Instr) {
		b.Emit(ir.Instr{Op: ir.Store, Region: memory, Args: []*ir.Instr{at(field), v}})
	}
	v.trials = trialsOf(b, t, func(t ir.Type, i int) *ir.Instr {
		in := load(t, 8*uintptr(i))
		v.operands[in] = i
		return in
	})
	for i, t := range v.trials {
		store(unsafe.Offsetof(s.results)+8*uintptr(i), t.value)
	}
	left, looped := &ir.Var{Type: ir.U64}, &ir.Var{Type: ir.U64}
	b.Set(left, load(ir.U64, unsafe.Offsetof(s.trips)))
	b.Set(looped, b.Const(ir.U64, 0))
	b.Loop(new(ir.Site), func(done *ir.Label) {
		b.If(b.Do(ir.Eq, b.Get(left), b.Const(ir.U64, 0)), func() { b.Break(done) }, nil)
		b.Set(looped, b.Do(ir.Xor, b.Do(ir.Mul, b.Get(looped), b.Const(ir.U64, loopFactor)), b.Get(left)))
		b.Set(left, b.Do(ir.Sub, b.Get(left), b.Const(ir.U64, 1)))
	})
	store(unsafe.Offsetof(s.looped), b.Get(looped))
	v.module = spirv.Bare(b.Program(), []*ir.Region{memory}, probeThreads, false)
	return v
}

// fill gives the samples every pair of the edge cases, and then numbers that are near enough to round and cancel.
func fill(samples []sample, t ir.Type) {
	infinity := t.FloatBits(math.Inf(1))
	least, normal, greatest := t.Float(1), t.Float(infinity&-infinity), t.Float(infinity-1)
	edges := []float64{math.NaN()}
	for _, f := range []float64{0, least, 12345 * least, normal, 1.5 * normal, 0.5, 1, 1.5, 2.5, 3, 1 << 23, 1 << 31, 1 << 52, 1 << 63, greatest, math.Inf(1)} {
		edges = append(edges, f, -f)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range samples {
		s := &samples[i]
		*s = sample{}
		for j := range s.operands {
			s.operands[j] = t.FloatBits(math.Ldexp(random.NormFloat64(), random.IntN(8)*random.IntN(8)-4)) | random.Uint64()<<t.Width()
		}
		if n := len(edges); i < n*n {
			s.operands = [3]uint64{t.FloatBits(edges[i%n]), t.FloatBits(edges[i/n]), t.FloatBits(edges[random.IntN(n)])}
		}
	}
	samples[0].trips = probeTrips
}

func (v *survey) judge(samples []sample) (f finding) {
	looped := uint64(0)
	for left := samples[0].trips; left > 0; left-- {
		looped = looped*loopFactor ^ left
	}
	if samples[0].looped != looped {
		f.wrong = append(f.wrong, "ends a long loop early")
	}
	for i := range samples {
		for j, trial := range v.trials {
			t, op := trial.value.Type, trial.value.Op
			got := t.Wrap(samples[i].results[j])
			switch want, denormal := samples[i].expected(trial.value, v.operands); {
			case got == want, t.IsFloat() && math.IsNaN(t.Float(got)) && math.IsNaN(t.Float(want)):
			case denormal:
				f.flushes = true
			case !slices.Contains(f.wrong, trial.wrong):
				f.wrong, f.loose = append(f.wrong, trial.wrong), f.loose || op == ir.Div || op == ir.Sqrt
			}
		}
	}
	return f
}

func probe(p *vk.Physical, mends bool) (found findings, err error) {
	c, err := open(p, mends)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	memory, err := c.Alloc(probeItems*int(unsafe.Sizeof(sample{})), gpu.Mapped)
	if err != nil {
		return found, err
	}
	samples := unsafe.Slice((*sample)(unsafe.Pointer(&memory.Host[0])), probeItems)
	for i, t := range []ir.Type{ir.F32, ir.F64} {
		if t == ir.F64 && !p.Float64 {
			break
		}
		v := newSurvey(t)
		f, _, err := c.load(accel.Source{Text: v.module}, nil)
		if err != nil {
			return found, err
		}
		fill(samples, t)
		shape := accel.Shape{Groups: [3]int{probeItems / probeThreads, 1, 1}, Group: [3]int{probeThreads, 1, 1}}
		if err := errors.Join(c.once(f, shape, accel.Value{Buffer: memory}), f.Close()); err != nil {
			return found, err
		}
		found[i] = v.judge(samples)
	}
	return found, nil
}
