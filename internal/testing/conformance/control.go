package conformance

import (
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

func collatz(n int) (steps int) {
	for n > 1 {
		if steps++; n%2 == 0 {
			n /= 2
			continue
		}
		n = 3*n + 1
	}
	return
}

func search(x, n int) (sum int) {
rows:
	for i := range n {
	columns:
		for j := i; j >= 0; j -= 2 {
			switch {
			case (i+j+x)%7 == 0:
				continue rows
			case i*j > x:
				break rows
			case j == 3:
				break columns
			case j == 4:
				if x&1 == 0 {
					break
				}
				continue
			case sum > 40:
				return -sum
			}
			sum += j + 1
		}
		sum++
	}
	return sum
}

func classify(x int) (class int) {
	switch r := x % 6; r {
	case 0, 1:
		class++
		fallthrough
	default: //nolint:gocritic // it is in the middle on purpose
		class += 10
		fallthrough
	case 2:
		class += 100
	case -1:
	case x / 10:
		class = -1
	}
	return class
}

func ranges(x int, in []int32) (sum int) {
	a := [4]int{x, 1, 2, 3}
	for i, v := range a { // over a copy
		a[3-i] += v
	}
	for i, v := range &a { // over the array itself
		a[3-i] += v
	}
	for i := range uint8(x & 3) {
		sum += int(i - 1)
	}
	n := x & 7
	for i := range n { // neither the bound nor the counter is the body's to change
		n, i = n+1, i+5
		sum += i
	}
	last, value := -1, int32(0)
	for last, value = range in[:x&3] {
		in = nil
	}
	for i := 0; i < 9; i++ {
		i += x & 1
		sum += i
	}
	for i := uint8(250); i != 2; i++ {
		sum += int(i)
	}
	var none *[3]int
	for i := range none {
		sum += i
	}
	return sum + a[0] + a[1]*3 + a[2]*5 + a[3]*7 + last*int(value)
}

// evaluation logs the order of calls, and those that && and || skip.
func evaluation(x int) (log int) {
	step := func(n int) int {
		log = log*10 + n
		return x >> n & 1
	}
	var a [2]int
	a[step(1)], a[step(2)] = step(3), step(4)
	if step(5) == 0 && step(6) == 0 || step(7) == 0 {
		a[step(8)]++
	}
	switch step(1) {
	case step(2), step(3):
	case step(4):
	}
	i := 0
	i, a[i] = 1, a[1]+2
	return log*100 + a[0]*10 + a[i]
}

//granary:kernel
func control(t kernels.Thread, n int, in []int32, out [][6]int) {
	x, o := int(in[t.X()]), &out[t.X()]
	o[0], o[1], o[2], o[3] = collatz(x), search(x, n), search(n, x%9), classify(x)
	if x%5 == 0 {
		return
	}
	o[4], o[5] = ranges(x, in), evaluation(x)
}

func observeControl(s *session) {
	for _, n := range []int{0, 12} {
		out := make([][6]int, ragged)
		s.run(controlMsg{Over: kernels.Range(ragged), N: n, In: memory.Host(scattered[int32](ragged)), Out: memory.Host(out)}, out)
	}
}
