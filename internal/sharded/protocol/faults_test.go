package protocol

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/internal/sharded/schema"
)

func TestAFaultIsKeptUntilItsBorrowerHasIt(t *testing.T) {
	l, random := NewLedger([]uint32{1}, 0), rand.New(rand.NewPCG(1, 2))
	lend := func(borrower uint64, tick int64) []uint64 {
		ids := IDs(l.LendFaults(&schema.FaultsRequest{Borrower: borrower}, tick, random.Uint64))
		moved := NewLedger([]uint32{1}, 0)
		moved.Take(l.Notes())
		l = moved
		return ids
	}
	l.addFaults(&schema.Faults{Kept: []*schema.Failure{{}, {Index: 1}}})
	first, term := lend(1, 0), schema.Ticks(loanTerm)
	if len(first) != 1 || lend(2, term-1) != nil || !slices.Equal(lend(1, 0), first) || !slices.Equal(lend(2, term), first) {
		t.Fatal("a fault should be only its borrower's, until its term ends")
	}
	l.addFaults(&schema.Faults{Kept: []*schema.Failure{{}}})
	both := lend(2, term)
	if l.DropFaults(first); len(both) != 2 || !slices.Equal(lend(2, term), both[1:]) {
		t.Error("only the fault that has arrived should go")
	}
}
