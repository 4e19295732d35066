// Package plain is what random kernels import, and the program that runs them
// as plain Go.
package plain

import (
	_ "embed" // for the prelude
	"encoding/gob"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"reflect"

	"github.com/granary/granary/internal/launch/workitem"
	"github.com/granary/granary/kernels"
)

// Prelude is the source that random kernels use of this package.
//
//go:embed prelude.go
var Prelude string

// Rows is the length of the argument rows.
const Rows = 32

// ampleEdge is a length of the argument edge that nearly every index fits.
const ampleEdge = 2048

// A Trial is one launch of a kernel.
type Trial struct {
	Seed uint64
	Size [3]int
	// N and K are small arguments. Most faults need a negative K.
	N, K int
	// Edge is the length of the slice that is indexed without care.
	Edge int
}

// Args are a kernel's arguments after n and k. Work-item g writes only Out[g],
// W[g] and, atomically, Sums.
type Args struct {
	P    Row
	Rows []Row
	Edge []int32
	Out  []Row
	W    []float32
	Sums []int64
}

// Args returns new arguments, which depend only on the trial.
func (t Trial) Args() Args {
	r := rand.New(rand.NewPCG(t.Seed, uint64(t.Size[0])))
	items := t.Size[0] * t.Size[1] * t.Size[2]
	a := Args{P: row(r), Edge: make([]int32, t.Edge), Out: make([]Row, items), Sums: make([]int64, 4)}
	for range Rows {
		a.Rows = append(a.Rows, row(r))
	}
	for range items {
		a.W = append(a.W, float32(float(r)))
	}
	for i := range a.Edge {
		a.Edge[i] = int32(i*i*2654435761) >> (i % 32)
	}
	return a
}

func row(r *rand.Rand) Row {
	n := func(width int) uint64 {
		switch r.IntN(4) {
		case 0:
			return r.Uint64()
		case 1:
			return 1<<(width-1) - uint64(r.IntN(2))
		}
		return uint64(r.IntN(12) - 3)
	}
	return Row{
		int8(n(8)), float(r), uint16(n(16)), float32(float(r)), r.IntN(2) == 0, int64(n(64)), int16(n(16)),
		uint32(n(32)), uint8(n(8)), int32(n(32)), n(64), int(n(64)), uint(n(64)),
	}
}

func float(r *rand.Rand) float64 {
	edges := []float64{0, math.Copysign(0, -1), 1, -1, 0.5, 2.5, math.NaN(), math.Inf(1), math.Inf(-1), 1e-40, 5e-324, math.MaxFloat32, 1 << 24}
	if r.IntN(4) == 0 {
		return edges[r.IntN(len(edges))]
	}
	return math.Ldexp(float64(r.Int64N(1<<53)-1<<52), r.IntN(16)-56)
}

// Results returns what a kernel may have written: a line for each work-item,
// with the fields of Out and then W, and a last line for Sums.
func (a Args) Results() (lines [][]uint64) {
	for g := range a.Out {
		var line []uint64
		for _, field := range reflect.ValueOf(a.Out[g]).Fields() {
			switch {
			case field.CanInt():
				line = append(line, uint64(field.Int()))
			case field.CanUint():
				line = append(line, field.Uint())
			case field.CanFloat():
				line = append(line, Bits(field.Float()))
			default:
				line = append(line, Choose[uint64](field.Bool(), 1, 0))
			}
		}
		lines = append(lines, append(line, Bits(float64(a.W[g]))))
	}
	return append(lines, []uint64{uint64(a.Sums[0]), uint64(a.Sums[1]), uint64(a.Sums[2]), uint64(a.Sums[3])})
}

// An Outcome is what plain Go made of a trial.
type Outcome struct {
	Trial
	Results [][]uint64
	// Faults has the fault of each work-item or, with groups, the first of each group.
	Faults []workitem.Fault
}

// A Kernel is a random kernel that is linked into the program.
type Kernel struct {
	Seed uint64
	// Group is zero unless the kernel uses groups.
	Group [3]int
	Func  func(t kernels.Thread, n, k int, p Row, rows []Row, edge []int32, out []Row, w []float32, sums []int64)
}

// run returns the first limit faults. Each unit starts afresh, since a device
// may meet the fault of any of them first.
func (k Kernel) run(t Trial, a Args, limit int) (faults []workitem.Fault) {
	body := func(h workitem.Handle) { k.Func(kernels.Thread(h), t.N, t.K, a.P, a.Rows, a.Edge, a.Out, a.W, a.Sums) }
	units, run := t.Size, workitem.RunItems
	if k.Group != [3]int{} {
		units = workitem.Groups(t.Size, k.Group)
		run = func(b workitem.Body, s workitem.Span) (bool, *workitem.Fault) {
			return workitem.RunGroups(b, k.Group, s)
		}
	}
	for i := units[0]*units[1]*units[2] - 1; i >= 0 && len(faults) < limit; i-- {
		if _, f := run(body, workitem.Span{Size: t.Size, Begin: i, End: i + 1, Stop: new(int32)}); f != nil {
			faults = append(faults, *f)
		}
	}
	return faults
}

// outcomes tries ranges of one to three dimensions. For each it finds the
// shortest edge that does not fault, and tries that and one element less.
func (k Kernel) outcomes() (list []Outcome) {
	r := rand.New(rand.NewPCG(k.Seed, 1))
	try := func(t Trial) (ok bool) {
		a := t.Args()
		faults := k.run(t, a, math.MaxInt)
		list = append(list, Outcome{t, a.Results(), faults})
		return faults == nil
	}
	sizes := [][3]int{{64 + r.IntN(70), 1, 1}, {8 + r.IntN(30), 2 + r.IntN(2), 1}, {4 + r.IntN(14), 2, 2}, {16 + r.IntN(20), 1, 1}}
	for i, size := range sizes {
		t := Trial{Seed: k.Seed, Size: size, N: r.IntN(6), K: Choose(i == 3, -1, r.IntN(3)), Edge: ampleEdge}
		if !try(t) {
			continue
		}
		for t.Edge = 0; ; {
			faults := k.run(t, t.Args(), 1)
			if faults == nil {
				break
			}
			t.Edge = max(t.Edge, faults[0].Index) + 1
		}
		if t.Edge > 0 {
			try(t)
			t.Edge--
		}
		try(t)
	}
	return list
}

// Main writes the outcomes of each kernel to standard output, as a gob.
func Main(list []Kernel) {
	var all [][]Outcome
	for _, k := range list {
		all = append(all, k.outcomes())
	}
	if err := gob.NewEncoder(os.Stdout).Encode(all); err != nil {
		log.Fatal(err)
	}
}
