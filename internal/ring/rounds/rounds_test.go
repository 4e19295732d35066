package rounds_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/rounds"
	"github.com/granary/granary/internal/testing/testdevice"
)

// An actor hashes its messages. By the last digit of one it deletes itself, faults after
// it has sent, or sends and publishes.
const handler = `package p
import "` + source.RingPath + `"
var seen = ringkernel.NewOutput[uint64]("seen")
//granary:ring
func Mix(c ringkernel.Context, hash *uint64, x uint64) uint64 {
	*hash = *hash*31 + x
	for i := uint64(0); x%10 < 4 && i < x%7; i++ {
		MixRing.Send(c, c.Key(), x+i)
		seen.Publish(c, *hash)
	}
	if x%10 == 0 {
		panic("zero")
	} else if x%10 == 9 {
		c.Delete()
	}
	return *hash
}`

type rig struct {
	*testing.T
	*rounds.Program
	table *rounds.Table
	shape *layout.Ring
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, d *actors.Device, spec ring.Spec) rig {
	b, err := source.Open(source.Package{Path: "example.com/p", Files: []source.File{{Name: "r.go", Text: handler}}}, source.Library).Bundle("Mix")
	must(t, err)
	spec.Code, err = compiler.CompileRing(b)
	must(t, err)
	site, err := d.Rings(t.Context())
	must(t, err)
	m, err := rounds.Open((*ring.Handle)(site))
	must(t, err)
	t.Cleanup(m.Close)
	p, err := m.Load(t.Context(), []ring.Spec{spec}, nil)
	must(t, err)
	t.Cleanup(p.Close)
	r := rig{T: t, Program: p}
	r.table = r.newTable(spec.Shape(), 0)
	r.shape = &r.table.Shape
	return r
}

func (r rig) newTable(shape layout.Ring, actors int) *rounds.Table {
	table, err := r.NewTable(0, shape, 7, 0, 100, actors)
	must(r.T, err)
	r.Cleanup(table.Close)
	return table
}

func (r rig) key(n uint64) []byte {
	if r.shape.MaxKeyLen == 0 {
		return binary.LittleEndian.AppendUint64(nil, n)
	}
	text := fmt.Sprintf("%0*d", n%19, n)
	return append([]byte{byte(len(text))}, text...)
}

// apply makes some slots a part of a model.
func (r rig) apply(model map[string]uint64, slots []byte) {
	for slot := range slices.Chunk(slots, r.shape.SlotBytes) {
		key := string(r.shape.Packed(r.shape.KeyOf(slot)))
		if model[key] = binary.LittleEndian.Uint64(slot[r.shape.StateAt():]); layout.At[layout.Slot](slot, 0).Mark&layout.Live == 0 {
			delete(model, key)
		}
	}
}

// ask runs random messages, and compares all that comes of them with the model.
func (r rig) ask(random *rand.Rand, model map[string]uint64, n int, keys uint64) {
	pass := &rounds.Pass{Op: layout.OpAsk, N: n, Fresh: math.MaxInt32, Room: math.MaxInt32}
	var replies, faults []uint64
	var want, got []string
	for i := range n {
		key, x := r.key(random.Uint64N(keys)), random.Uint64N(1000)
		pass.Keys, pass.Messages = append(pass.Keys, key...), binary.LittleEndian.AppendUint64(pass.Messages, x)
		hash := model[string(key)]*31 + x
		if x%10 == 0 {
			replies, faults = append(replies, 0), append(faults, uint64(i))
			continue
		}
		for j := uint64(0); x%10 < 4 && j < x%7; j++ {
			want = append(want, fmt.Sprint(rounds.Send, string(key), x+j), fmt.Sprint(0, string(key), hash))
		}
		if replies, model[string(key)] = append(replies, hash), hash; x%10 == 9 {
			delete(model, string(key))
		}
	}
	must(r.T, r.Program.Run(r.Context(), r.table, pass))
	for _, o := range pass.Outgoing {
		key, value := pass.Open(o)
		got = append(got, fmt.Sprint(o.Output, string(key), binary.LittleEndian.Uint64(value)))
	}
	if !slices.Equal(layout.Words(pass.Replies), replies) || !slices.Equal(got, want) || pass.Verdict || r.table.Len() != len(model) ||
		!slices.EqualFunc(pass.Failures, faults, func(f ring.Failure, i uint64) bool { return uint64(f.Index) == i }) {
		r.Fatalf("a pass of %d is not as if its messages ran one after another", n)
	}
}

var devices = []string{"cpu", "opencl", testdevice.StandIn}

func TestPassesCheckpointsAndPagesAgreeWithAModel(t *testing.T) {
	testdevice.Each(t, devices, func(t *testing.T, d *actors.Device) {
		for _, spec := range []ring.Spec{{}, {Sizes: ring.Sizes{Lanes: 64}}, {MaxKeyLen: 20, Sizes: ring.Sizes{Lanes: 8, SpillSize: 64}}} {
			r, random := open(t, d, spec), rand.New(rand.NewPCG(1, 2))
			model, saved, copied := map[string]uint64{}, map[string]uint64{}, r.newTable(*r.shape, 0)
			for round := range 12 + spec.Lanes/32 {
				r.ask(random, model, 1+random.IntN(1<<round), 3<<round)
				whole := r.table.Whole() || round == 5
				changed, err := r.Checkpoint(t.Context(), r.table, whole)
				if must(t, errors.Join(err, r.Put(t.Context(), copied, changed, 100, false))); whole {
					clear(saved)
				}
				if r.apply(saved, changed); !maps.Equal(saved, model) {
					t.Fatalf("the checkpoints have %d actors of %d, or other states", len(saved), len(model))
				}
			}
			scanned, slots := map[string]uint64{}, 0
			for cursor := uint64(0); cursor < rounds.End; {
				page, next, err := r.table.Page(cursor, 1000)
				must(t, err)
				r.apply(scanned, page)
				cursor, slots = next, slots+len(page)/r.shape.SlotBytes
			}
			if _, n, err := r.table.Keys(func(uint32) bool { return true }); err != nil || n != len(model) || slots != n || !maps.Equal(scanned, model) {
				t.Errorf("of %d actors the pages have %d, and there are %d keys: %v", len(model), slots, n, err)
			}
			if changed, _ := r.Checkpoint(t.Context(), r.table, false); len(changed) > 0 {
				t.Errorf("%d bytes have changed with no message", len(changed))
			}
		}
	})
}

func TestAMessageWithNoRoomHasAVerdictAndNoEffect(t *testing.T) {
	testdevice.Each(t, devices, func(t *testing.T, d *actors.Device) {
		r := open(t, d, ring.Spec{})
		pass := &rounds.Pass{Op: layout.OpAsk, N: 3, Keys: layout.Bytes([]uint64{1, 1, 2}), Messages: layout.Bytes([]uint64{5, 3, 5}), Fresh: 1}
		must(t, r.Program.Run(t.Context(), r.table, pass))
		if len(pass.Failures) != 2 || !errors.Is(pass.Failures[0].Err, ring.ErrOverflow) && !errors.Is(pass.Failures[1].Err, ring.ErrOverflow) || !pass.Verdict || len(pass.Outgoing) > 0 {
			t.Fatalf("got %v", pass.Failures)
		}
		all, err := r.Checkpoint(t.Context(), r.table, true)
		if must(t, err); len(all) != r.shape.SlotBytes || layout.Words(all)[2] != 5 {
			t.Errorf("the actors are %v", layout.Words(all))
		}
	})
}
