package grains_test

import (
	"testing"

	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/messages"
)

// The fixture is never made again: every release must open it. Its one till, "ada",
// holds 42 and a note. It has the receipts of two calls, "paid" (which added 42)
// and "stuck" (which failed), good for a century, and an overdue reminder to add 8.
func TestAStoreOfFormat1Opens(t *testing.T) {
	t.Parallel()
	k := declareTills(t, nil, eachCall)
	k.dir = testenv.DataDir(t, "testdata/format1.db.gz")
	k.start()
	eventually(t, "the reminder has fired", func() bool { return k.records(3) == 0 })
	if total, err := k.add.CallOnce(t.Context(), k.Nodes[0], "ada", "paid", 42); total != 42 || err != nil {
		t.Errorf("the receipt gave %d, %v", total, err)
	}
	failed(t, errOf(k.run.CallOnce(t.Context(), k.Nodes[0], "ada", "stuck", "")), messages.ErrGrain, errTill, "")
	k.holds("ada", 50)
	ok(t, k.do("ada", func(g *till, _ grains.Context) error {
		if note := g.saved.Notes["opened"]; note != "by format 1" {
			t.Errorf("the note is %q", note)
		}
		return nil
	}))
}
