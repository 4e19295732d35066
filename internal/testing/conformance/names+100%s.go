package conformance

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// The names here, and this file's, would each break C that repeated them.

type union struct{ double, größe int32 }

func typedef(volatile union) int32 { return volatile.double - volatile.größe }

//granary:kernel
func static(kernel kernels.Thread, unsigned int32, restrict []int32) {
	x, l, scratch, 数 := kernel.X(), unsigned, int32(2), [2]int32{3, 4}
	float, i64, v1 := union{l, scratch}, 数[x&1], int32(x)
	if unsigned < 0 {
		panic("*/ \"%s\\\n#error")
	}
	restrict[x] = typedef(float)*i64 + v1
}

func observeNames(s *session) {
	out := make([]int32, ragged)
	s.fault(staticMsg{Over: kernels.Range(1), Unsigned: -1, Restrict: memory.Host(out)}, kernels.FaultPanic)
	s.run(staticMsg{Over: kernels.Range(ragged), Unsigned: 9, Restrict: memory.Host(out)}, out)
}
