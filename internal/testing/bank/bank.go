// Package bank is a ring whose actors pass money on, for tests that look for a send
// that is lost, repeated or out of order.
package bank

import "github.com/granary/granary/ringkernel"

//go:generate go tool kernelgen

// Accounts is how many there are. Their keys count from 0.
const Accounts = 64

// An Account numbers its payments to each other one, and checks the numbers of those that it gets.
type Account struct {
	Balance int64
	// Orders counts the payments from outside, and Disorder those from inside that had the wrong number.
	Orders, Disorder int64
	Sent, Seen       [Accounts]uint32
}

// A Payment is an order to pass an amount on, from account to account, so many times.
type Payment struct {
	Amount, Hops int64
	From, Number uint32
}

func next(from uint64, p Payment) uint64 { return (from*7 + uint64(p.Amount+p.Hops)) % Accounts }

// Pay returns how many orders the account has had.
//
//granary:ring
func Pay(c ringkernel.Context, a *Account, p Payment) int64 {
	if p.Number == 0 {
		a.Orders++
	} else {
		a.Balance += p.Amount
		if a.Seen[p.From]++; a.Seen[p.From] != p.Number {
			a.Disorder++
		}
	}
	if p.Hops > 0 {
		self := c.Key().Uint64()
		to := next(self, p)
		a.Balance -= p.Amount
		a.Sent[to]++
		PayRing.Send(c, ringkernel.Uint64Key(to), Payment{p.Amount, p.Hops - 1, uint32(self), a.Sent[to]})
	}
	return a.Orders
}
