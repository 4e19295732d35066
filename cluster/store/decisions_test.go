package store

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/internal/testing/testenv"
)

// facts is a view, less what differs from one store to another.
func facts(v View) string {
	text := fmt.Sprint(v.Shard)
	for _, l := range v.Leases {
		text += fmt.Sprint(l.ID, l.Revoked, slices.SortedFunc(slices.Values(l.Holdings), func(a, b Holding) int { return cmp.Compare(a.Device, b.Device) }))
	}
	return text
}

func TestAGroupDecidesAsItsUpdatesWouldOneByOne(t *testing.T) {
	t.Parallel()
	const leases = 6
	ctx := t.Context()
	for _, grouped := range []*sqlStore{open(t, filepath.Join(t.TempDir(), "grouped")).(*sqlStore), connect(t, testenv.StartPostgres(t).URL())} {
		single, random := open(t, filepath.Join(t.TempDir(), "single")), rand.New(rand.NewPCG(1, 2))
		for range leases {
			acquire(t, grouped, time.Hour)
			acquire(t, single, time.Hour)
		}
		some := func(oneIn int) []LeaseID { return []LeaseID{LeaseID(1 + random.IntN(leases*oneIn))} }
		for range 8 {
			var group []*operation
			for range 16 {
				c := Change{Evict: some(30), Revoke: some(30), Vacate: random.IntN(2) == 0, Owner: LeaseID(random.IntN(leases + 1)), Device: fmt.Sprint(random.IntN(2))}
				decide := do(c)
				if random.IntN(8) == 0 {
					decide = func(View) (Change, error) { return c, errors.ErrUnsupported }
				}
				group = append(group, &operation{ctx: ctx, update: &update{shard: ShardID{Kind: "k", Name: fmt.Sprint(random.IntN(5))}, decide: decide}})
			}
			ok(t, grouped.change(ctx, decisions, func(tx transaction, now time.Time) error { return applyUpdates(tx, now, group) }))
			for _, op := range group {
				u := op.update
				_, err := single.Update(ctx, u.shard, u.decide)
				if want := facts(must(single.Read(ctx, u.shard))); (err == nil) != (op.err == nil) || err == nil && facts(u.after) != want {
					t.Fatalf("in a group it gave %s and %v, and alone %s and %v", facts(u.after), op.err, want, err)
				}
			}
			for _, op := range group {
				if got, want := facts(must(grouped.Read(ctx, op.update.shard))), facts(must(single.Read(ctx, op.update.shard))); got != want {
					t.Fatalf("a group stored %s, not %s", got, want)
				}
			}
		}
	}
}
