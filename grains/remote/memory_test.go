package remote_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// Each buffer's memory has just held another caller's ones, and the model starts as zeros.
func TestBuffersActLikeSlicesAndShowNothingOfTheirLastOwner(t *testing.T) {
	c, local, d := lend(t, "go")
	ctx, random := t.Context(), rand.New(rand.NewPCG(3, 4))
	other := open(t, c.Client(), d.Address(), "go")
	for round := range 24 {
		n := []int{1, 3000, 100_000, 2<<20 + 1}[round%4]
		ok(t, must(memory.From(ctx, other, bytes.Repeat([]byte{0xff}, n))).Free())
		eventually(t, "all was freed", func() bool { return local.Stats().Memory.Buffers == 0 })
		hits := local.Stats().Memory.Hits
		b, model := must(memory.New[byte](ctx, d, n)), make([]byte, n)
		if local.Stats().Memory.Hits == hits {
			t.Fatal("the memory was not used again, so this proves nothing")
		}
		for range random.IntN(4) {
			from := random.IntN(n) * random.IntN(2)
			to := from + random.IntN(n-from+1)
			switch view := must(b.View(from, to)); random.IntN(3) {
			case 0:
				_, _ = rand.NewChaCha8([32]byte{byte(round)}).Read(model[from:to])
				ok(t, view.Write(ctx, model[from:to]))
			case 1:
				copy(model[from:to], bytes.Repeat([]byte{7}, to-from))
				ok(t, view.Fill(ctx, 7))
			case 2:
				copy(model[from:to], model[n-(to-from):])
				ok(t, memory.Copy[byte](ctx, view, must(b.View(n-(to-from), n))))
			}
		}
		got := make([]byte, n)
		if ok(t, b.Read(ctx, got)); !bytes.Equal(got, model) {
			t.Fatalf("round %d: the buffer differs from its model", round)
		}
		ok(t, b.Free())
	}
}

func TestBuffersBelongToOneDevice(t *testing.T) {
	c, local, d := lend(t, "go")
	ctx, other := t.Context(), open(t, c.Nodes[0], d.Address(), "go")
	here, there, elsewhere := must(memory.From(ctx, local, []int32{1, 2, 3})), must(memory.New[int32](ctx, d, 4)), must(memory.New[int32](ctx, other, 3))
	defer func() { ok(t, here.Free()) }()
	ok(t, memory.Copy[int32](ctx, elsewhere, here))
	ok(t, memory.Copy[int32](ctx, must(there.View(0, 3)), elsewhere))
	ok(t, d.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: must(there.View(2, 3)), To: must(there.View(3, 4))}))
	ok(t, memory.Copy[int32](ctx, here, must(there.View(1, 4))))
	got := make([]int32, 3)
	if ok(t, here.Read(ctx, got)); !slices.Equal(got, []int32{2, 3, 4}) {
		t.Errorf("got %v", got)
	}
	is(t, d.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: here, To: there}), memory.ErrWrongDevice)
	is(t, d.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: elsewhere, To: there}), memory.ErrWrongDevice)
	is(t, local.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: here, To: there}), memory.ErrWrongDevice)
	ok(t, there.Free())
	is(t, d.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: there, To: there}), memory.ErrFreed)

	for _, n := range []int{math.MaxInt, math.MaxInt / 8, 1 << 50} {
		_, err := memory.New[int64](ctx, d, n)
		is(t, err, memory.ErrOutOfMemory)
	}
	_, err := memory.New[int](ctx, d, 1, memory.In(gpu.Pinned))
	is(t, err, errors.ErrUnsupported)
}

func TestATransferEndsWithItsContext(t *testing.T) {
	_, local, d := lend(t, "go")
	b := must(memory.New[byte](t.Context(), d, 1<<10))
	defer local.Inject(actors.Injection{On: actors.OnTransfer, Delay: time.Hour})()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	is(t, b.Write(ctx, make([]byte, b.Len())), context.DeadlineExceeded)
	local.Inject(actors.Injection{On: actors.OnAlloc}) // a restart ends the delay
	_, _ = memory.New[byte](t.Context(), local, 1<<20)
}

func TestWhatWasGivenUpNeverLandsOnALaterWrite(t *testing.T) {
	_, local, d := lend(t, "go")
	b, ones := must(memory.From(t.Context(), d, []byte{0})), must(memory.From(t.Context(), d, []byte{1}))
	for name, slow := range map[string]func(context.Context) error{
		"write": func(ctx context.Context) error { return b.Write(ctx, []byte{1}) },
		"fill":  func(ctx context.Context) error { return b.Fill(ctx, 1) },
		"copy":  func(ctx context.Context) error { return memory.Copy[byte](ctx, b, ones) },
	} {
		const delay = 300 * time.Millisecond
		remove := local.Inject(actors.Injection{On: actors.OnTransfer, Delay: delay})
		ctx, cancel := context.WithTimeout(t.Context(), delay/4)
		_ = slow(ctx) // on a crowded machine it may finish, or never start
		cancel()
		remove()
		ok(t, b.Write(t.Context(), []byte{2}))
		// As long a delay again lets anything that is still on its way land first.
		local.Inject(actors.Injection{On: actors.OnTransfer, Delay: delay})
		var got [1]byte
		if ok(t, b.Read(t.Context(), got[:])); got[0] != 2 {
			t.Errorf("an abandoned %s overwrote a later write", name)
		}
	}
}

func TestARestartLosesBuffersAndNotTheDevice(t *testing.T) {
	_, local, d := lend(t, "go")
	ctx := t.Context()
	old := must(memory.New[int32](ctx, d, 1))
	local.Inject(actors.Injection{})
	is(t, d.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: old, To: old}), memory.ErrDeviceLost)
	err := old.Read(ctx, make([]int32, 1))
	if is(t, err, memory.ErrDeviceLost); errors.Is(err, messages.ErrNodeLost) || d.Err() != nil {
		t.Errorf("the node is taken for lost: %v", err)
	}
	fresh := must(memory.New[int32](ctx, d, 1))
	ok(t, d.Run(ctx, ShiftMsg{Over: kernels.Range(1), From: fresh, To: fresh}))
}

func TestWhatAVanishedClientHeldIsFreed(t *testing.T) {
	c, local, _ := lend(t, "go")
	client := c.Client()
	var d *remote.Device
	var err error
	for opened := 0; err == nil; opened++ {
		if d, err = remote.Open(t.Context(), client, c.Nodes[0].Address(), "go"); err == nil {
			must(memory.New[byte](t.Context(), d, 100))
		} else if is(t, err, messages.ErrFull); opened != 128 {
			t.Errorf("%d were lent", opened)
		}
	}
	ok(t, client.Close())
	eventually(t, "the buffers were freed", func() bool { return local.Stats().Memory.Buffers == 0 })
}
