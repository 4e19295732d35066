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
	probeItems, probeThreads = 4096, 64
	// probeTrips is some milliseconds of one work-item. Mesa 22 stops at 65,535.
	probeTrips = 1 << 19
	// probeUlps is what Vulkan allows a quotient or a root.
	probeUlps = 4
)

// findings has a finding for float32 and all else, and one for float64.
type findings [2]finding

// A finding lists what a driver does, in words that follow "it". What is wrong rules the device out.
type finding struct{ wrong, inexact []string }

// A trial is an operation on a sample's operands.
type trial struct {
	op       ir.Op
	to, from ir.Type
}

func trialsOf(t ir.Type) (list []trial) {
	for _, op := range []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Div, ir.FMA, ir.Sqrt, ir.Neg, ir.Abs, ir.Floor, ir.Ceil, ir.Trunc, ir.RoundEven} {
		list = append(list, trial{op, t, t})
	}
	for _, op := range []ir.Op{ir.Eq, ir.Ne, ir.Lt, ir.Le} {
		list = append(list, trial{op, ir.Bool, t})
	}
	for _, other := range []ir.Type{ir.I32, ir.U32, ir.I64, ir.U64, ir.F32} {
		list = append(list, trial{ir.Convert, other, t}, trial{ir.Convert, t, other})
	}
	return list
}

func (t trial) operands() int {
	switch t.op {
	case ir.FMA:
		return 3
	case ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Eq, ir.Ne, ir.Lt, ir.Le:
		return 2
	}
	return 1
}

// A sample is a work-item's memory. The loop goes from its first result, and leaves its own there.
type sample struct {
	operands [3]uint64
	trips    uint64
	looped   uint64
	results  [27]uint64
}

const loopFactor = 6364136223846793005

func probeModule(trials []trial) string {
	b, memory := ir.NewBuilder(new(ir.Program)), &ir.Region{Size: 1}
	b.AddRegion(memory)
	var s sample
	at := func(field uintptr, i int) *ir.Instr {
		return b.Do(ir.Add, b.Do(ir.Mul, b.Leaf(ir.Global, ir.I64, 0), b.Int(int64(unsafe.Sizeof(s)))), b.Int(int64(field)+8*int64(i)))
	}
	load := func(t ir.Type, offset *ir.Instr) *ir.Instr {
		return b.Emit(ir.Instr{Op: ir.Load, Type: t, Region: memory, Args: []*ir.Instr{offset}})
	}
	store := func(offset, v *ir.Instr) { b.Emit(ir.Instr{Op: ir.Store, Region: memory, Args: []*ir.Instr{offset, v}}) }
	operands := map[ir.Type][]*ir.Instr{}
	for i, t := range trials {
		for len(operands[t.from]) < t.operands() {
			operands[t.from] = append(operands[t.from], load(t.from, at(0, len(operands[t.from]))))
		}
		store(at(unsafe.Offsetof(s.results), i), b.Typed(t.op, t.to, slices.Clone(operands[t.from][:t.operands()])...))
	}
	left, looped := &ir.Var{Type: ir.U64}, &ir.Var{Type: ir.U64}
	b.Set(left, load(ir.U64, at(unsafe.Offsetof(s.trips), 0)))
	b.Set(looped, b.Const(ir.U64, 0))
	b.Loop(new(ir.Site), func(done *ir.Label) {
		b.If(b.Do(ir.Eq, b.Get(left), b.Const(ir.U64, 0)), func() { b.Break(done) }, nil)
		b.Set(looped, b.Do(ir.Xor, b.Do(ir.Mul, b.Get(looped), b.Const(ir.U64, loopFactor)), b.Get(left)))
		b.Set(left, b.Do(ir.Sub, b.Get(left), b.Const(ir.U64, 1)))
	})
	store(at(unsafe.Offsetof(s.looped), 0), b.Get(looped))
	return spirv.Bare(b.Program(), []*ir.Region{memory}, probeThreads, false)
}

// fill gives the samples every pair of the edge cases, and then numbers that are near enough to round and cancel.
func fill(samples []sample, t ir.Type) {
	least, greatest := t.Float(1), t.Float(t.FloatBits(math.Inf(1))-1)
	edges := []float64{math.NaN()}
	for _, f := range []float64{0, least, 12345 * least, leastNormal(t), 1.5 * leastNormal(t), 0.5, 1, 1.5, 2.5, 3, 1 << 23, 1 << 31, 1 << 52, 1 << 63, greatest, math.Inf(1)} {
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

func leastNormal(t ir.Type) float64 {
	if t == ir.F32 {
		return 0x1p-126
	}
	return 0x1p-1022
}

func denormal(t ir.Type, bits uint64) bool {
	return t.IsFloat() && t.Float(bits) != 0 && math.Abs(t.Float(bits)) < leastNormal(t)
}

func judge(samples []sample, trials []trial, width ir.Type) (f finding) {
	add := func(list *[]string, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(*list, text) {
			*list = append(*list, text)
		}
	}
	looped := uint64(0)
	for left := samples[0].trips; left > 0; left-- {
		looped = looped*loopFactor ^ left
	}
	if samples[0].looped != looped {
		add(&f.wrong, "ends a long loop early")
	}
	for _, s := range samples {
		for i, t := range trials {
			var in [3]uint64
			for j := range t.operands() {
				in[j] = t.from.Wrap(s.operands[j])
			}
			got, want := t.to.Wrap(s.results[i]), ir.Eval(t.op, t.to, t.from, in[0], in[1], in[2])
			switch {
			case got == want, t.to.IsFloat() && math.IsNaN(t.to.Float(got)) && math.IsNaN(t.to.Float(want)):
			case denormal(t.to, want) || slices.ContainsFunc(in[:], func(bits uint64) bool { return denormal(t.from, bits) }):
				add(&f.inexact, "takes %s denormals for zero", goName(width))
			case (t.op == ir.Div || t.op == ir.Sqrt) && max(got, want)-min(got, want) <= probeUlps:
				add(&f.inexact, "rounds %s of %s loosely", t.op, goName(width))
			case t.op == ir.FMA:
				add(&f.wrong, "does not fuse fma of %s", goName(width))
			default:
				add(&f.wrong, "gets %s of %s wrong", t.op, goName(t.from))
			}
		}
	}
	return f
}

func goName(t ir.Type) string {
	return fmt.Sprint(map[byte]string{'f': "float", 'i': "int", 'u': "uint"}[t.String()[0]], t.Width())
}

func probe(p *vk.Physical) (found findings, err error) {
	c, err := open(p)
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
		trials := trialsOf(t)
		f, _, err := c.load(accel.Source{Text: probeModule(trials)}, nil)
		if err != nil {
			return found, err
		}
		fill(samples, t)
		shape := accel.Shape{Groups: [3]int{probeItems / probeThreads, 1, 1}, Group: [3]int{probeThreads, 1, 1}}
		if err := errors.Join(c.once(f, shape, accel.Value{Buffer: memory}), f.Close()); err != nil {
			return found, err
		}
		found[i] = judge(samples, trials, t)
	}
	return found, nil
}
