package protocol

import (
	"slices"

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

// Faults returns a ring's.
func (l *Ledger) Faults(ring uint32) *schema.Faults {
	found := l.faultsNote().Faults
	found.Kept = slices.DeleteFunc(found.Kept, func(f *schema.Failure) bool { return f.Index != ring })
	return found
}

// DropFaults forgets a ring's.
func (l *Ledger) DropFaults(ring uint32) {
	l.faults.Kept, l.faultsChanged = slices.DeleteFunc(l.faults.Kept, func(f *schema.Failure) bool { return f.Index == ring }), true
}
