// Package fold has the kernel of an all-reduce, which callers launch and nodes link.
package fold

import "github.com/granary/granary/kernels"

// Link lets device go run the kernel for others. It finds only the instances that have been bound.
func Link() {
	for _, m := range []kernels.Message{
		PairsMsg[int32]{}, PairsMsg[int64]{}, PairsMsg[int]{}, PairsMsg[uint32]{}, PairsMsg[uint64]{}, PairsMsg[float32]{}, PairsMsg[float64]{},
	} {
		m.BindLaunch(new(kernels.Launch))
	}
}
