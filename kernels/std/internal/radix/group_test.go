package radix_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/radix"
	"github.com/granary/granary/memory"
)

// The tiles are moved from last to first, as if the groups that took the earlier ones had
// stalled: one after it gave its counts, and the others before.
func TestNoGroupWaitsForAnother(t *testing.T) {
	d, err := actors.Open(t.Context(), "go", actors.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	run := func(m kernels.Message) {
		t.Helper()
		if err := d.Run(t.Context(), m); err != nil {
			t.Fatal(err)
		}
	}
	const tiles = 4
	keys, r := make([]uint32, tiles*radix.Tile-77), rand.New(rand.NewPCG(8, 3))
	for i := range keys {
		keys[i] = r.Uint32()
	}
	totals, table, ticket, got := make([]uint32, 4*radix.Digits), make([]uint32, (1+tiles)*radix.Digits), []uint32{0}, make([]uint32, len(keys))
	one := kernels.Range(radix.Digits)
	run(radix.CountMsg[uint32]{Over: one, Block: tiles, Keys: memory.Host(keys), Totals: memory.Host(totals)})
	run(radix.BeginMsg{Over: one, Totals: memory.Host(totals[:radix.Digits]), Table: memory.Host(table), Ticket: memory.Host(ticket)})
	counted := table[2*radix.Digits:][:radix.Digits]
	for i := range counted {
		counted[i] = 1
	}
	for _, k := range keys[radix.Tile:][:radix.Tile] {
		counted[uint8(k)]++
	}
	for number := range uint32(tiles) {
		ticket[0] = tiles - 1 - number
		run(radix.MoveMsg[uint32]{Over: one, Table: memory.Host(table), Ticket: memory.Host(ticket), Keys: memory.Host(keys), To: memory.Host(got)})
	}
	slices.SortStableFunc(keys, func(a, b uint32) int { return cmp.Compare(uint8(a), uint8(b)) })
	if !slices.Equal(got, keys) {
		t.Error("the keys are not in the stable order of their lowest bytes")
	}
}
