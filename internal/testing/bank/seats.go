package bank

import "github.com/granary/granary/ringkernel"

// Sales has the buyer of each seat that is sold.
var Sales = ringkernel.NewOutput[int64]("sales")

// Sell gives a seat to a buyer unless it has an owner, and returns its owner.
//
//granary:ring
func Sell(c ringkernel.Context, owner *int64, buyer int64) int64 {
	if *owner == 0 {
		*owner = buyer
		Sales.Publish(c, buyer)
	}
	return *owner
}
