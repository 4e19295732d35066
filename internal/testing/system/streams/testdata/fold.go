package handlers

import "github.com/granary/granary/ringkernel"

type Event struct{ At, X int64 }

// A Chain differs if any message is lost, repeated or out of order.
type Chain struct{ N, Hash int64 }

var counts = ringkernel.NewOutput[int64]("counts")

//granary:ring
func Fold(c ringkernel.Context, s *Chain, e Event) Chain {
	s.N, s.Hash = s.N+1, (s.Hash*31+e.X+1000/e.X)%1_000_003
	counts.Publish(c, s.N)
	return *s
}

//granary:ring
func Deposit(_ ringkernel.Context, balance *int64, amount int64) int64 {
	*balance += amount
	return *balance
}

//granary:message Deposit
func Divide(_ ringkernel.Context, balance *int64, by int64) int64 {
	*balance /= by
	return *balance
}

//granary:ring
func Echo(_ ringkernel.Context, _ *int64, numbers [128]int64) [128]int64 { return numbers }
