package rings_test

import "github.com/granary/granary/ringkernel"

//go:generate go tool kernelgen

// Chain depends on every message and on their order.
type Chain struct{ N, Hash uint64 }

func (c Chain) with(x uint64) Chain { return Chain{c.N + 1, c.Hash*1099511628211 + x} }

const poison = 1<<64 - 1

//granary:ring
func Fold(_ ringkernel.Context, c *Chain, x uint64) uint64 {
	if x == poison {
		panic("poison")
	}
	*c = c.with(x)
	return c.Hash
}

// Count is a new handler for the state of Fold.
//
//granary:ring
func Count(_ ringkernel.Context, c *Chain, _ uint64) uint64 { return c.N }

type Wide struct {
	Flag bool
	N    [2]int64
}

//granary:ring
func Widen(_ ringkernel.Context, w *Wide, add int32) int64 {
	w.N[1] += int64(add)
	return w.N[0] + w.N[1]
}

var (
	prices = ringkernel.NewBuffer[int64]("prices")
	totals = ringkernel.NewOutput[int64]("totals")
)

//granary:ring
func Till(c ringkernel.Context, _ *struct{}, item int) {
	ShopRing.Send(c, ringkernel.BytesKey([]byte{'s', 'h', 'o', 'p', byte('0' + item)}), prices.In(c)[item])
}

//granary:ring
func Shop(c ringkernel.Context, total *int64, price int64) {
	*total += price
	totals.Publish(c, *total)
}
