package sharded_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/testing/bank"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/ringkernel"
)

var onGo = granary.Config{Devices: []string{"go"}}

type fixture struct {
	*granarytest.Cluster
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T) fixture {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	f := fixture{granarytest.Start(t, 0), t, ctx}
	f.Add(onGo)
	return f
}

func (f fixture) must(err error) {
	if f.t.Helper(); err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) open(from grains.Caller, c sharded.Config) *sharded.Handle {
	router, err1 := contract.RouterOf(from)
	spec, err2 := ring.SpecOf(ringkernel.New[uint64](bank.PayRing, ringkernel.Options{}))
	f.must(errors.Join(err1, err2))
	c.Specs, c.Shards = []ring.Spec{spec}, 1
	h, err := sharded.Open(f.ctx, router, c)
	f.must(err)
	f.t.Cleanup(h.Abandon)
	return h
}

// until sends a frame again and again, until its receipt will do.
func (f fixture) until(h *sharded.Handle, frame []byte, good func(sharded.Outcome) bool) sharded.Outcome {
	for ; ; time.Sleep(time.Millisecond) {
		r, err := h.Exchange(f.ctx, slices.Clone(frame))
		if f.must(err); r.Taken && good(r) {
			return r
		}
	}
}

var order = layout.BytesOf(&bank.Payment{Amount: 1})

func anyReceipt(sharded.Outcome) bool { return true }

func TestAReplyThatWasNotHeardOutlivesItsNode(t *testing.T) {
	f := start(t)
	h := f.open(f.Add(onGo), sharded.Config{Name: "r"})
	f.until(h, h.Frame(0, 5, order), anyReceipt)
	second := h.Frame(1, 5, order)
	f.until(h, second, func(r sharded.Outcome) bool { return r.Saved == 2 })
	f.Add(onGo)
	f.must(errors.Join(f.Nodes[0].Drain(f.ctx), f.Nodes[1].Drain(f.ctx)))
	if r := f.until(h, second, anyReceipt); r.Count != 2 || len(r.Replies) != 8 || r.Replies[0] != 2 {
		t.Errorf("a repeat got %+v, want the reply 2", r)
	}
	if r := f.until(h, h.Frame(3, 5, order), anyReceipt); r.Count != 2 || r.Replies != nil {
		t.Errorf("a message after a gap got %+v", r)
	}
}

func TestMalformedFramesAreRefusedAndTheRingGoesOn(t *testing.T) {
	f := start(t)
	h := f.open(f.Client(), sharded.Config{Name: "r"})
	if r, err := h.Exchange(f.ctx, h.Frame(0, 5, order[1:])); err != nil || !r.Refused {
		t.Errorf("a short message got %+v, %v", r, err)
	}
	random, good := rand.New(rand.NewPCG(1, 1)), h.Frame(0, 5, order)
	for i := range 2000 {
		frame := slices.Clone(good)
		if frame[random.IntN(len(frame)-len(order))] = byte(random.Uint32()); i%4 == 0 {
			frame = frame[:random.IntN(len(frame))]
		}
		if _, err := h.Exchange(f.ctx, frame); errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("%x got no answer", frame)
		}
	}
	c := &sharded.Call{Call: ring.Call{Op: layout.OpAsk, Numbers: []uint64{1 << 40}, Messages: order, Replies: make([]byte, 8)}}
	if failures, err := h.Do(f.ctx, c); err != nil || failures != nil || c.Replies[0] != 1 {
		t.Errorf("after that an ask got %v, %v, %v", c.Replies, failures, err)
	}
}

func TestWhatAVanishedClientHeldIsLetGo(t *testing.T) {
	f := start(t)
	client, stays := f.Client(), f.open(f.Nodes[0], sharded.Config{Name: "held"})
	f.open(client, sharded.Config{Name: "temporary", Temporary: true})
	holding, vanish := context.WithCancel(f.ctx)
	f.must(f.open(client, sharded.Config{Name: "held"}).Hold(holding, func() {
		f.must(client.Close())
		vanish()
	}))
	_, err := stays.Do(f.ctx, &sharded.Call{Call: ring.Call{Op: layout.OpAsk, Numbers: []uint64{1}, Messages: order, Replies: make([]byte, 8)}})
	f.must(err)
	router, _ := contract.RouterOf(f.Nodes[0])
	for all := make([]sharded.Summary, 2); len(all) > 1; time.Sleep(50 * time.Millisecond) {
		all, err = sharded.Summaries(f.ctx, router)
		f.must(err)
	}
}

// damage changes the last byte of a ring's stored definition.
func damage(ctx context.Context, s store.Store, name string) error {
	view, err1 := s.Read(ctx, sharded.RegistryShard)
	record, found, err2 := s.Get(ctx, sharded.RegistryKind, store.RecordID{Class: store.Ring, Name: name})
	if !found || err1 != nil {
		return errors.Join(errors.New("the definition cannot be read"), err1, err2)
	}
	record.Value[len(record.Value)-1]++
	return s.Write(ctx, store.Write{Shard: sharded.RegistryShard, Epoch: view.Shard.Epoch, Put: []store.Record{record}})
}

func TestADamagedDefinitionCostsOnlyItsRing(t *testing.T) {
	f := start(t)
	client := f.Client()
	f.open(client, sharded.Config{Name: "damaged"})
	f.open(client, sharded.Config{Name: "sound"})
	f.open(client, sharded.Config{Name: "temporary", Temporary: true})
	var log testenv.Transcript
	heir := f.Add(granary.Config{Devices: onGo.Devices, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	router, err := contract.RouterOf(heir)
	f.must(err)
	f.must(errors.Join(client.Close(), damage(f.ctx, mesh.Of(router).Store(), "damaged")))
	f.Stop(f.Nodes[0])

	// The temporary ring goes only if the registry's new owner has recovered its ticket.
	var all []sharded.Summary
	for ; len(all) != 1; time.Sleep(50 * time.Millisecond) {
		all, err = sharded.Summaries(f.ctx, router)
		f.must(err)
	}
	if all[0].Name != "sound" || log.Count("its definition cannot be read") == 0 {
		t.Errorf("it lists %+v, or has not logged the damage", all)
	}
	f.must(sharded.Delete(f.ctx, router, "damaged"))
	f.open(heir, sharded.Config{Name: "damaged"})
}
