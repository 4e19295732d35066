package actors

import (
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

const powerSource = `package p

import "github.com/granary/granary/kernels"

//granary:kernel
func Power(t kernels.Thread, base int32, v []int32) {
	p := int32(1)
	for range v[t.X()] {
		p *= base
	}
	v[t.X()] = p
}
`

func TestAKernelFromAFile(t *testing.T) {
	root := source.Package{Path: "p", Files: []source.File{{Name: "dir/power.go", Text: powerSource}}}
	k := must(compiler.Compile(must(source.Open(root, source.Library).Bundle("Power"))))
	d, base := openDevice(t, "cpu", Options{}), pool.Bytes([]int32{3})
	raw := func(n int, args ...[]byte) program.Raw {
		return program.Raw{Kernel: k, Over: kernels.Range(n), Args: args}
	}
	for _, lanes := range []int{1, 8, 8} {
		v, elapsed := []int32{0, 1, 4}, time.Duration(0)
		mustRun(t, d, program.Tuned{Message: raw(3, base, pool.Bytes(v)), Lanes: lanes, Elapsed: &elapsed})
		if !slices.Equal(v, []int32{1, 3, 81}) || elapsed <= 0 {
			t.Errorf("%d lanes gave %v in %v", lanes, v, elapsed)
		}
	}
	if loads := d.Stats().Loads; loads != 2 {
		t.Errorf("two settings took %d loads", loads)
	}
	v := pool.Bytes(make([]int32, 2))
	wantError(t, d.Run(t.Context(), raw(3, base, v)), kernels.ErrFault, "kernel Power (power.go:8): index 2 out of range for v, length 2")
	wantError(t, d.Run(t.Context(), raw(1, base)), kernels.ErrMessage, "1 arguments for 2 parameters")
	wantError(t, d.Run(t.Context(), raw(1, v, v)), kernels.ErrMessage, "base has 8 bytes")
	wantError(t, d.Run(t.Context(), raw(1, base, v[:7])), kernels.ErrMessage, "v has 7 bytes")
	wantError(t, d.Run(t.Context(), raw(1, base, v[1:5])), kernels.ErrMessage, "not aligned")
	if err := openDevice(t, "go", Options{}).Run(t.Context(), raw(1, base, v)); err == nil {
		t.Error("device go ran a kernel that is not linked")
	}
}
