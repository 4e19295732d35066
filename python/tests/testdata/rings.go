package testdata

import "github.com/granary/granary/ringkernel"

type Payment struct {
	Online bool
	Cents  int64
	Slot   int32
}

type Card struct {
	Count int32
	Cents int64
	Slots [2]int16
	Last  struct{ Online bool }
}

var large = ringkernel.NewOutput[int64]("large")

//granary:ring
func Pay(c ringkernel.Context, s *Card, p Payment) int64 {
	s.Slots[p.Slot]++
	s.Count++
	s.Cents += p.Cents
	s.Last.Online = p.Online
	if p.Cents >= 1000 {
		large.Publish(c, p.Cents)
	}
	return s.Cents
}

//granary:ring
func Sum(c ringkernel.Context, sum *int64, x int32) int64 {
	*sum += 100 / int64(x)
	return *sum
}

//granary:ring
func Deposit(c ringkernel.Context, balance *int64, cents int64) { *balance = *balance*10 + cents }

//granary:message Deposit
func Shut(c ringkernel.Context, balance *int64, _ struct{}) { c.Delete() }
