package host

import (
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

// What a release has stored, every later one must read.
func TestARecordOfFormat1IsRead(t *testing.T) {
	const stored = "01e80701056e666565640902000108010001040100010152013704722e676f030377687901030506010501000102016b" +
		"0102010100010152013704722e676f0303776879011001000000000000000700000000000000b928ee5c"
	fault := []sharded.Failure{{Fault: &ring.Fault{Ring: "R", Key: "7", File: "r.go", Line: 3, Reason: "why", Err: ring.ErrBudget}}}
	want := &segment{
		taken: time.UnixMilli(1000), actors: []ring.Actors{{1, 0, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0}}, faults: fault, hasFaults: true,
		marks:  map[string]mark{"nfeed": {count: 9, incarnation: 2, answers: []*sharded.Answer{{First: 8, N: 1, Replies: []byte{4}, Failures: fault}}}},
		outbox: []outgoing{{3, 5, 6, []*sharded.Batch{{First: 5, N: 1, Op: layout.OpTell, Ring: 1, Keys: []byte("\x01k"), Messages: []byte{2}}}}},
	}
	var w sharded.Writer
	writeSegment(&w, want)
	record := seal(store.RecordID{}, w)
	if got := hex.EncodeToString(record.Value); got != stored {
		t.Errorf("a segment is now stored as %s; that needs a new format", got)
	}
	body, err := unseal(record)
	if in := (sharded.Reader{Rest: body}); err != nil || !reflect.DeepEqual(readSegment(&in, 4), want) || in.Err != nil {
		t.Errorf("it does not read back: %v, %v", err, in.Err)
	}
	for cut := range body {
		if in := (sharded.Reader{Rest: body[:cut]}); readSegment(&in, 4) != nil && in.Err == nil {
			t.Errorf("its first %d bytes pass for a segment", cut)
		}
	}
	record.Value[0]++
	if _, err := unseal(record); !errors.Is(err, messages.ErrBadState) {
		t.Errorf("another format gave %v", err)
	}
}

// These belong to the engine, and are stored too.
func TestTheNumbersOfFormat1Stand(t *testing.T) {
	got := fmt.Sprint(ring.Tick, layout.Header, layout.Live, layout.Fixed, int(layout.OpTell), sharded.ShardOfNumber(7, sharded.MaxShards), sharded.ShardOfString(sharded.Form{MaxKeyLen: 31}.Shape(), "a key of three words", sharded.MaxShards))
	if want := "100ms 8 1 4 0 300 61"; got != want {
		t.Errorf("got %s, want %s; that needs a new format", got, want)
	}
}
