package conformance

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// registers has arrays that only short loops index, in each shape of loop.
//
//granary:kernel
func registers(t kernels.Thread, n int, xs []int32, out [][5]int32) {
	x := xs[t.X()]
	var grid [5][8]int32
	for i := range grid {
		for j := 7; j >= i; j -= 2 {
			grid[i][j] = x*int32(j) + int32(i)
		}
	}
	for k := range n {
	rows:
		for i := uint8(0); i <= 4; i++ { //nolint:intrange // the form is what is tested
			for j := int8(8); j > 0 && grid[i][j-1] != x; j-- {
				switch v := grid[i][j-1] + xs[k]; v & 15 {
				case 0:
					continue rows
				case 1:
					break rows
				default:
					grid[i][j-1] = v
				}
			}
		}
	}
	var sums [5]int32
	for i := 0; i < len(sums); i += 3 {
		sums[i] = x
	}
	for k := range int(x) & 3 {
		for i, v := range sums {
			sums[(i+1)%5] += v + int32(k)
		}
	}
	for i := range sums {
		for j := range 8 {
			sums[i] = sums[i]*3 + grid[i][j]
		}
	}
	out[t.X()] = sums
}

// pastRegisters leaves its array in the one work-item that does not stop in time.
//
//granary:kernel
func pastRegisters(t kernels.Thread, out []int) {
	var v [4]int
	for i := range 6 {
		if i == 4 && t.X() != 77 {
			break
		}
		v[i] = t.X() + i
	}
	out[t.X()] = v[3]
}

// clamped has the indexes that fail only in an empty slice, and one that looks like them.
//
//granary:kernel
func clamped(t kernels.Thread, back int, xs, out []int32) {
	i := t.X() * 0x1357_9BDF
	out[t.X()] = xs[min(uint(i), uint(len(xs)-1))] + xs[min(uint32(i), uint32(len(xs)-1))] +
		xs[min(uint8(len(xs)-1), uint8(i))] + xs[min(t.X()-back, len(xs)-1)]
}

func observeRegisters(s *session) {
	over, xs := kernels.Range(ragged), memory.Host(scattered[int32](300))
	for _, n := range []int{0, 9} {
		out := make([][5]int32, ragged)
		s.run(registersMsg{Over: over, N: n, Xs: xs, Out: memory.Host(out)}, out)
	}
	s.fault(pastRegistersMsg{Over: over, Out: memory.Host(make([]int, ragged))}, kernels.FaultIndex)
	out := make([]int32, ragged)
	s.run(clampedMsg{Over: over, Xs: xs, Out: memory.Host(out)}, out)
	s.fault(clampedMsg{Over: over, Back: 1, Xs: xs, Out: memory.Host(out)}, kernels.FaultIndex)
	s.fault(clampedMsg{Over: kernels.Range(1), Xs: memory.Host([]int32{}), Out: memory.Host(out)}, kernels.FaultIndex)
}
