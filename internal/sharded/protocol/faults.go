package protocol

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/sharded/schema"
)

// MaxFaults bounds those that a shard keeps.
const MaxFaults = ring.MaxFaults

func (l *Ledger) faultsNote() *schema.Note {
	return &schema.Note{Faults: &schema.Faults{Kept: slices.Clone(l.faults.Kept), Dropped: l.faults.Dropped}}
}

func (l *Ledger) addFaults(more *schema.Faults) {
	n := min(len(more.GetKept()), max(MaxFaults-len(l.faults.Kept), 0))
	l.faults.Kept = append(l.faults.Kept, more.GetKept()[:n]...)
	l.faults.Dropped += more.GetDropped() + uint64(len(more.GetKept())-n)
}

// FaultsDropped counts those of all rings that there was no room for.
func (l *Ledger) FaultsDropped() uint64 { return l.faults.Dropped }

// loanTerm is how long a fault is kept for a caller that has not said whether it has it.
const loanTerm = time.Minute

func free(f *schema.Failure, r *schema.FaultsRequest, tick int64) bool {
	return f.Index == r.Ring && (f.Loan == nil || f.Loan.Borrower == r.Borrower || f.Loan.Until <= tick)
}

// Faults returns those that a request may have.
func (l *Ledger) Faults(r *schema.FaultsRequest, tick int64) []*schema.Failure {
	return slices.DeleteFunc(slices.Clone(l.faults.Kept), func(f *schema.Failure) bool { return !free(f, r, tick) })
}

// LendFaults is Faults, and keeps them from other callers for a while. newID gives random numbers.
func (l *Ledger) LendFaults(r *schema.FaultsRequest, tick int64, newID func() uint64) []*schema.Failure {
	for i, f := range l.faults.Kept {
		if free(f, r, tick) {
			lent := proto.CloneOf(f) // notes may have the old one
			lent.Loan = &schema.Loan{Id: cmp.Or(f.Loan.GetId(), newID()), Borrower: r.Borrower, Until: tick + schema.Ticks(loanTerm)}
			l.faults.Kept[i], l.faultsChanged = lent, true
		}
	}
	return l.Faults(r, tick)
}

// DropFaults forgets those of some ids, and reports whether there were any.
func (l *Ledger) DropFaults(ids []uint64) bool {
	sorted, before := slices.Sorted(slices.Values(ids)), len(l.faults.Kept)
	l.faults.Kept = slices.DeleteFunc(l.faults.Kept, func(f *schema.Failure) bool {
		_, found := slices.BinarySearch(sorted, f.Loan.GetId())
		return found && f.Loan != nil
	})
	l.faultsChanged = l.faultsChanged || len(l.faults.Kept) < before
	return len(l.faults.Kept) < before
}

// IDs returns those of some faults that have been lent.
func IDs(lent []*schema.Failure) (all []uint64) {
	for _, f := range lent {
		all = append(all, f.Loan.GetId())
	}
	return all
}
