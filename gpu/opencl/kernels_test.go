package opencl_test

import "github.com/granary/granary/kernels"

//go:generate go tool kernelgen

// blend's x and y can be streamed, and its table cannot.
//
//granary:kernel
func blend(t kernels.Thread, table, x, y []int32) {
	i := t.X()
	y[i] += table[x[i]]
}

//granary:kernel
func visit(t kernels.Thread, seen []int32) {
	seen[(t.Z()*t.SizeY()+t.Y())*t.SizeX()+t.X()]++
}

//granary:kernel group=4x2x2
func visitInGroups(t kernels.Thread, seen []int32) {
	seen[(t.Z()*t.SizeY()+t.Y())*t.SizeX()+t.X()] += int32(t.GroupLen()<<16 | t.GroupX()<<8 | t.Local())
}

//granary:kernel
func countDown(t kernels.Thread, step uint64, left []uint64) {
	for left[t.X()] != 0 {
		left[t.X()] -= step
	}
}

//granary:kernel
func halve(t kernels.Thread, v []float64) { v[t.X()] /= 2 }

// scatter fills 120 KiB of local arrays, and returns 4*seed + 6.
func scatter(seed int) (sum int) {
	var a, b, c, d [3840]int
	for i := range a {
		j := (i + seed) % len(a)
		a[j], b[j], c[j], d[j] = seed+i, seed+i+1, seed+i+2, seed+i+3
	}
	j := seed % len(a)
	return a[j] + b[j] + c[j] + d[j]
}

//granary:kernel
func hoard(t kernels.Thread, out []int) {
	if t.Y() == 0 {
		out[t.X()] = scatter(t.X())
	}
}

//granary:kernel group=4
func hoardInFours(t kernels.Thread, out []int) { out[t.X()] = scatter(t.GroupX()*4 + t.Local()) }

//granary:kernel group=1024
func hoardInCrowds(t kernels.Thread, out []int) { out[t.X()] = scatter(t.Local()) }

// handOver has the work-item that ends last add up what all have written.
//
//granary:kernel
func handOver(t kernels.Thread, parts []int64, ended []int32, total []int64) {
	parts[t.X()] = int64(t.X())
	if int(kernels.AtomicAdd(&ended[0], 1)) == t.SizeX() {
		for _, part := range parts {
			kernels.AtomicAdd(&total[0], part)
		}
	}
}
