package producer_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/journal"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/sharded/registry"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/testing/bank"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/ringkernel"
)

func init() { registry.HoldTerm, registry.KeeperTerm = 2*sharded.RenewEvery, 2*sharded.RenewEvery }

var (
	onGo  = granary.Config{Devices: []string{"go"}}
	order = layout.BytesOf(&bank.Payment{Amount: 1})
)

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

func (f fixture) router(from grains.Caller) *route.Router {
	router, err := contract.RouterOf(from)
	f.must(err)
	return router
}

func (f fixture) open(from grains.Caller, c producer.Config) *producer.Handle {
	spec, err := ring.SpecOf(ringkernel.New[uint64](bank.PayRing, ringkernel.Options{}))
	f.must(err)
	c.Members, c.Shards = []producer.Member{{Spec: spec}}, 1
	h, err := producer.Open(f.ctx, f.router(from), c)
	f.must(err)
	f.t.Cleanup(h.Abandon)
	return h
}

func (f fixture) definition(r *route.Router, name string) *schema.Definition {
	d, err := sharded.OpenCall.Registry(f.ctx, r, &schema.OpenRequest{Ticket: &schema.Ticket{Ring: name}})
	f.must(err)
	return d
}

func (f fixture) ask(h *producer.Handle, key uint64, want byte) {
	f.t.Helper()
	c := &producer.Call{Call: ring.Call{Op: layout.OpAsk, Numbers: []uint64{key}, Messages: order, Replies: make([]byte, 8)}}
	if failures, err := h.Do(f.ctx, c); err != nil || failures != nil || c.Replies[0] != want {
		f.t.Errorf("an ask got %v, %v, %v", c.Replies, failures, err)
	}
}

// frame has one ask, from a producer that acknowledges nothing.
func frame(first, key uint64, message []byte) []byte {
	batch := &schema.Batch{First: first, Count: 1, Op: uint32(layout.OpAsk), Keys: layout.BytesOf(&key), Messages: message}
	encoded, _ := proto.Marshal(&schema.Frame{Sections: []*schema.Section{{Producer: "ptest", Batches: []*schema.Batch{batch}}}}) // it is all bytes
	return encoded
}

// exchange makes a call to the owner of shard 0.
func (f fixture) exchange(r *route.Router, d *schema.Definition, method string, payload []byte) ([]byte, error) {
	s := transport.NewSlot()
	s.Kind, s.Method, s.Signature, s.Payload = d.Kind(), method, sharded.Protocol, slices.Clone(payload)
	if err := r.CallShard(f.ctx, d.Shard(0), 1, s); err != nil {
		return nil, err
	}
	return s.Result, nil
}

// receipt sends a frame until the shard has looked at it.
func (f fixture) receipt(r *route.Router, d *schema.Definition, frame []byte) *schema.Receipt {
	for ; ; time.Sleep(time.Millisecond) {
		reply, err := f.exchange(r, d, sharded.FrameMethod, frame)
		f.must(err)
		receipts, err := sharded.Decode[*schema.Receipts](reply)
		if f.must(err); receipts.All[0].Verdict == schema.Receipt_TAKEN || receipts.All[0].Verdict == schema.Receipt_REFUSED {
			return receipts.All[0]
		}
		r.Forget(d.Shard(0))
	}
}

func TestAReplyThatWasNotHeardOutlivesItsNode(t *testing.T) {
	f := start(t)
	node := f.Add(onGo)
	f.open(node, producer.Config{Name: "r"})
	r, second := f.router(node), frame(1, 5, order)
	d := f.definition(r, "r")
	f.receipt(r, d, frame(0, 5, order))
	f.receipt(r, d, second)
	f.Add(onGo)
	f.must(errors.Join(f.Nodes[0].Drain(f.ctx), f.Nodes[1].Drain(f.ctx)))
	if c := f.receipt(r, d, second); c.Count != 2 || len(c.Answers) != 1 || c.Answers[0].Replies[0] != 2 {
		t.Errorf("a repeat got %v, want the reply 2", c)
	}
	if c := f.receipt(r, d, frame(3, 5, order)); c.Count != 2 || c.Answers != nil {
		t.Errorf("a message after a gap got %v", c)
	}
}

func TestMalformedFramesAndCallsAreRefusedAndTheRingGoesOn(t *testing.T) {
	f := start(t)
	client := f.Client()
	h, r := f.open(client, producer.Config{Name: "r"}), f.router(client)
	d := f.definition(r, "r")
	if c := f.receipt(r, d, frame(0, 5, order[1:])); c.Verdict != schema.Receipt_REFUSED {
		t.Errorf("a short message got %v", c)
	}
	random, good := rand.New(rand.NewPCG(1, 1)), frame(0, 5, order)
	methods := []string{sharded.FrameMethod, sharded.FrameMethod, "join", "read", "listen", "pull", "export", "stage", "unknown"}
	for i := range 1500 {
		payload := slices.Clone(good)
		if payload[random.IntN(len(payload)-len(order))] = byte(random.Uint32()); i%4 == 0 {
			payload = payload[:random.IntN(len(payload))]
		}
		caller, method, cancel := f, methods[i%len(methods)], func() {}
		if method != sharded.FrameMethod { // which may be waiting for a revision that never comes
			caller.ctx, cancel = context.WithTimeout(f.ctx, 5*time.Millisecond)
		}
		_, _ = caller.exchange(r, d, method, payload)
		if cancel(); f.ctx.Err() != nil {
			t.Fatalf("%x got no answer", payload)
		}
	}
	f.ask(h, 1<<40, 1)
}

func TestWhatAVanishedClientHeldIsLetGo(t *testing.T) {
	f := start(t)
	client, stays := f.Client(), f.open(f.Nodes[0], producer.Config{Name: "held"})
	f.open(client, producer.Config{Name: "temporary", Temporary: true})
	r := f.router(client)
	_, err := sharded.OpenCall.Registry(f.ctx, r, &schema.OpenRequest{Ticket: &schema.Ticket{Ring: "half-made", Name: "t"}})
	f.must(err)
	d := f.definition(r, "held")
	for _, c := range []*schema.Change{{Kind: schema.Change_HOLD}, {Kind: schema.Change_STAGE, Shards: 3}, {Kind: schema.Change_STOP, Stop: schema.Hold_ALL}} {
		c.Ticket = d.Ticket("t")
		d, err = sharded.ChangeCall.Registry(f.ctx, r, c)
		f.must(err)
	}
	for _, generation := range []*schema.Definition{d, d.Staged()} {
		_, err = sharded.StatusCall.EveryShard(f.ctx, r, generation, &schema.StatusRequest{Revision: d.Revision})
		f.must(err)
	}
	f.must(client.Close())
	f.ask(stays, 1, 1)
	f.open(f.Nodes[0], producer.Config{Name: "half-made"})
	for all := []sharded.Summary(nil); len(all) != 2 || f.Nodes[0].Stats().Shards != 3; time.Sleep(50 * time.Millisecond) {
		all, err = sharded.Summaries(f.ctx, f.router(f.Nodes[0]))
		f.must(err)
	}
}

// damage changes the last byte of a ring's stored definition.
func damage(ctx context.Context, s store.Store, name string) error {
	view, err1 := s.Read(ctx, sharded.RegistryShard)
	record, found, err2 := s.Get(ctx, sharded.RegistryKind, journal.DefinitionID(name))
	if !found || err1 != nil {
		return errors.Join(errors.New("the definition cannot be read"), err1, err2)
	}
	record.Value[len(record.Value)-1]++
	return s.Write(ctx, store.Write{Shard: sharded.RegistryShard, Epoch: view.Shard.Epoch, Put: []store.Record{record}})
}

func TestADamagedDefinitionCostsOnlyItsRing(t *testing.T) {
	f := start(t)
	client := f.Client()
	f.open(client, producer.Config{Name: "damaged"})
	f.open(client, producer.Config{Name: "sound"})
	f.open(client, producer.Config{Name: "temporary", Temporary: true})
	var log testenv.Transcript
	heir := f.Add(granary.Config{Devices: onGo.Devices, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	router := f.router(heir)
	kind, records := f.definition(router, "damaged").Kind(), mesh.Of(router).Store()
	f.must(errors.Join(client.Close(), damage(f.ctx, records, "damaged")))
	f.Stop(f.Nodes[0])

	// The temporary ring goes only if the registry's new owner has recovered its ticket.
	var all []sharded.Summary
	for err := error(nil); len(all) != 1; time.Sleep(50 * time.Millisecond) {
		all, err = sharded.Summaries(f.ctx, router)
		f.must(err)
	}
	if all[0].Name != "sound" || log.Count("its definition cannot be read") == 0 {
		t.Errorf("it lists %+v, or has not logged the damage", all)
	}
	f.must(producer.Delete(f.ctx, router, "damaged"))
	if heads, err := journal.Heads(f.ctx, records, kind); len(heads) > 0 || err != nil {
		t.Errorf("%d of its shards are left: %v", len(heads), err)
	}
	f.open(heir, producer.Config{Name: "damaged"})
}

func TestTheRegistryRefusesChangesThatNoProducerMakes(t *testing.T) {
	f := start(t)
	h, r := f.open(f.Nodes[0], producer.Config{Name: "r"}), f.router(f.Nodes[0])
	d := f.definition(r, "r")
	empty, err := sharded.OpenCall.Registry(f.ctx, r, &schema.OpenRequest{Ticket: &schema.Ticket{Ring: "empty", Name: "t"}})
	f.must(err)
	p := proto.CloneOf(d.Program())
	p.Members[0].Buffers = []*schema.Buffer{{Name: "no bytes"}}
	for _, c := range []*schema.Change{
		{Ticket: d.Ticket(""), Kind: schema.Change_RENEW},
		{Ticket: d.Ticket(""), Kind: schema.Change_HOLD},
		{Ticket: empty.Ticket("t"), Kind: schema.Change_PROPOSE, Program: p},
		{Ticket: empty.Ticket("t"), Kind: schema.Change_PROPOSE},
		{Ticket: empty.Ticket("t"), Kind: schema.Change_STAGE, Shards: 2},
		{Ticket: empty.Ticket("t"), Kind: schema.Change_COMMIT},
		{Kind: schema.Change_PAUSE},
	} {
		if _, err := sharded.ChangeCall.Registry(f.ctx, r, c); err == nil {
			t.Errorf("it took %v", c)
		}
	}
	f.ask(h, 1, 1)
}
