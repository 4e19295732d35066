package protocol

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/schema"
)

func TestPastTheTrailTheNextStampShowsADifference(t *testing.T) {
	// With so many shards, each has room for the trail of two batches.
	l, first, saved := NewLedger([]uint32{1024}, 0), NewResume(new(schema.Position), nil, 0), new(schema.Position)
	const batch, all = 512, 3000
	m := &schema.Mark{Producer: "np"}
	for b := new(schema.Batch); first.count < all; {
		b.Trail = binary.LittleEndian.AppendUint32(b.Trail, first.Next(layout.OpTell, 0, nil, packed(first.count)))
		if b.Stamp = first.Stamp(); first.count%batch == 0 || first.count == all {
			l.extend(m, b)
			b = new(schema.Batch)
		}
	}
	for _, c := range []struct {
		wrong, send, stopped uint64
		unchecked            bool
	}{
		{wrong: all, send: all + 1, stopped: all + 1},
		{wrong: 700, send: all, stopped: 700},
		{wrong: 2000, send: all, stopped: all - 1, unchecked: true},
		{wrong: all, send: 2000, stopped: 2000, unchecked: true},
		{wrong: all, send: 1000, stopped: 1000},
	} {
		r, n := NewResume(saved, []*schema.Mark{m}, 0), uint64(0)
		for ; n < c.send; n++ {
			if r.Next(layout.OpTell, 0, nil, packed(n)); n == c.wrong {
				r.hash++
			}
			if repeat, err := r.Repeat(0); err != nil {
				break
			} else if repeat != (n < all) {
				t.Fatalf("%+v: message %d is a repeat: %v", c, n, repeat)
			}
		}
		if n != c.stopped || errors.Is(r.Unchecked(), ErrDiverged) != c.unchecked {
			t.Errorf("%+v: it stopped at %d, with %v", c, n, r.Unchecked())
		}
	}
}
