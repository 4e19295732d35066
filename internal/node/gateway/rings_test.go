package gateway_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/node/gateway"
	"github.com/granary/granary/internal/ring/lines"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/messages"
)

const counter = `package anything

import "github.com/granary/granary/ringkernel"

var counts = ringkernel.NewOutput[uint8]("counts")

//granary:ring
func Count(c ringkernel.Context, n *uint8, more uint8) [4096]uint8 {
	*n += more
	counts.Publish(c, *n)
	return [4096]uint8{*n}
}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startCounters returns a node's service, and a producer for each of some rings that it runs.
func startCounters(t *testing.T, names ...string) (service wire.GranaryClient, producers []*producer.Handle) {
	testenv.Program(t, "cc")
	ctx, c, path := t.Context(), granarytest.Start(t, 0), filepath.Join(t.TempDir(), "count.go")
	node := c.Add(granary.Config{Devices: []string{"cpu"}})
	router := must(contract.RouterOf(c.Client()))
	if err := os.WriteFile(path, []byte(counter), 0o600); err != nil {
		t.Fatal(err)
	}
	spec := must(lines.Compile(ctx, path, "Count", lines.Options{Numbers: true}))[0]
	for _, name := range names {
		h := must(producer.Open(ctx, router, producer.Config{Name: name, Shards: 2, Members: []producer.Member{{Spec: spec, KeepBytes: 1}}}))
		t.Cleanup(h.Abandon)
		producers = append(producers, h)
	}
	return wire.NewGranaryClient(must(router.Channel(ctx, node.Address()))), producers
}

func TestAPausedRingHoldsUpNoOther(t *testing.T) {
	service, producers := startCounters(t, "paused", "other")
	if err := producers[0].Pause(t.Context()); err != nil {
		t.Fatal(err)
	}
	ask := func(ring string, n int, patience time.Duration) error {
		handle := must(service.OpenRing(t.Context(), &wire.OpenRingRequest{Name: &wire.RingName{Ring: ring}})).Handle
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err := service.Ask(ctx, &wire.RingBatch{Handle: handle, Sequence: 1, Keys: &wire.RingKeys{Data: make([]byte, 8*n)}, Messages: make([]byte, n)})
		return err
	}
	for range 8 { // which, with their replies, would all but fill the node
		if err := ask("paused", 8100, 50*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	}
	if err := ask("other", 500, 30*time.Second); err != nil {
		t.Error(err)
	}
}

// The tests of the Python package have the rest, as a client sees it.
func TestTheRulesOfBatches(t *testing.T) {
	ctx := t.Context()
	service, _ := startCounters(t, "counts")
	handle := must(service.OpenRing(ctx, &wire.OpenRingRequest{Name: &wire.RingName{Ring: "counts"}})).Handle
	key := &wire.RingKeys{Data: binary.LittleEndian.AppendUint64(nil, 7)}
	first := &wire.RingBatch{Handle: handle, Sequence: 1, Keys: key, Messages: []byte{1}}
	with := func(change func(*wire.RingBatch)) *wire.RingBatch {
		b := proto.CloneOf(first)
		change(b)
		return b
	}

	var together errgroup.Group
	for range 8 {
		together.Go(func() error {
			got, err := service.Ask(ctx, first)
			if err == nil && got.Replies[0] != 1 {
				err = fmt.Errorf("a repeat got %d", got.Replies[0])
			}
			return err
		})
	}
	if err := together.Wait(); err != nil {
		t.Error(err)
	}

	for want, bad := range map[string]*wire.RingBatch{
		"InvalidArgument another batch":      with(func(b *wire.RingBatch) { b.Messages[0] = 2 }),
		"InvalidArgument no sequence":        with(func(b *wire.RingBatch) { b.Sequence = 0 }),
		"InvalidArgument 0 bytes of":         with(func(b *wire.RingBatch) { b.Messages = nil }),
		"InvalidArgument keys are uint64":    with(func(b *wire.RingBatch) { b.Keys.Lengths = []byte{8} }),
		"InvalidArgument only a tell":        with(func(b *wire.RingBatch) { b.Times = key.Data }),
		"InvalidArgument any other gives":    with(func(b *wire.RingBatch) { b.Positions = key.Data }),
		"NotFound open the ring again":       with(func(b *wire.RingBatch) { b.Handle = "another" }),
		"ResourceExhausted send it in parts": with(func(b *wire.RingBatch) { b.Keys.Data, b.Messages = slices.Repeat(key.Data, 1<<13), make([]byte, 1<<13) }),
	} {
		code, text, _ := strings.Cut(want, " ")
		if _, err := service.Ask(ctx, bad); status.Code(err).String() != code || !strings.Contains(err.Error(), text) || !errors.Is(err, messages.ErrNotDelivered) {
			t.Errorf("got %v, want %s", err, want)
		}
	}

	must(service.Tell(ctx, with(func(b *wire.RingBatch) { b.Sequence, b.Oldest = 2, 2 })))
	if _, err := service.Ask(ctx, first); status.Code(err) != codes.Aborted || !errors.Is(err, messages.ErrOutcomeUnknown) {
		t.Errorf("a batch that was forgotten got %v", err)
	}
	if state := must(service.Read(ctx, &wire.ReadRequest{Handle: handle, Key: key})).State; state[0] != 2 {
		t.Errorf("two batches made the count %d", state[0])
	}
	must(service.CloseRing(ctx, &wire.CloseRingRequest{Handle: handle}))
	if _, err := service.Ask(ctx, first); status.Code(err) != codes.NotFound {
		t.Errorf("a closed handle got %v", err)
	}
}

func lower[T any](t *testing.T, limit *T, to T) {
	was := *limit
	*limit = to
	t.Cleanup(func() { *limit = was })
}

var (
	counts = &wire.RingName{Ring: "counts"}
	seven  = &wire.RingKeys{Data: binary.LittleEndian.AppendUint64(nil, 7)}
)

func TestWhatANodeRemembersIsBounded(t *testing.T) {
	lower(t, gateway.MaxRemembered, 3)
	lower(t, gateway.MaxKept, 5000) // one answer
	ctx := t.Context()
	service, _ := startCounters(t, "counts")
	handle := must(service.OpenRing(ctx, &wire.OpenRingRequest{Name: counts})).Handle
	ask := func(sequence, oldest uint64, want codes.Code, count byte) {
		t.Helper()
		got, err := service.Ask(ctx, &wire.RingBatch{Handle: handle, Sequence: sequence, Oldest: oldest, Keys: seven, Messages: []byte{1}})
		if status.Code(err) != want || err == nil && got.Replies[0] != count {
			t.Fatalf("batch %d got %v and %v, want %d and %v", sequence, got.GetReplies()[:min(1, len(got.GetReplies()))], err, count, want)
		}
	}
	ask(1, 1, codes.OK, 1)
	ask(2, 1, codes.OK, 2)
	ask(3, 1, codes.OK, 3)
	ask(1, 1, codes.OK, 1)
	ask(2, 1, codes.Aborted, 0)
	ask(4, 1, codes.ResourceExhausted, 0)
	for range 2 {
		ask(4, 2, codes.OK, 4)
	}
	ask(3, 2, codes.Aborted, 0)
	for range 2 {
		ask(1<<60, 1<<60, codes.OK, 5)
	}
	must(service.CloseRing(ctx, &wire.CloseRingRequest{Handle: handle}))
	handle = must(service.OpenRing(ctx, &wire.OpenRingRequest{Name: counts})).Handle
	for range 2 {
		ask(1, 1, codes.OK, 6)
	}
}

func TestHandlesAreFewAndExpire(t *testing.T) {
	lower(t, gateway.MaxOpen, 1)
	lower(t, gateway.MaxIdle, 100*time.Millisecond)
	ctx := t.Context()
	service, _ := startCounters(t, "counts")
	reading, hangUp := context.WithCancel(ctx)
	stream := must(service.Consume(reading))
	must(0, stream.Send(&wire.ConsumeRequest{Consumer: &wire.ConsumerName{Name: counts, Output: "counts", Consumer: "c"}}))
	must(stream.Recv())
	if _, err := service.OpenRing(ctx, &wire.OpenRingRequest{Name: counts}); status.Code(err) != codes.ResourceExhausted {
		t.Errorf("one too many got %v", err)
	}
	hangUp()
	open := func() string {
		for range wait.Attempts(ctx, time.Millisecond, 20*time.Millisecond) {
			if opened, err := service.OpenRing(ctx, &wire.OpenRingRequest{Name: counts}); status.Code(err) != codes.ResourceExhausted {
				return must(opened, err).Handle
			}
		}
		return ""
	}
	idle := open()
	open()
	if _, err := service.Read(ctx, &wire.ReadRequest{Handle: idle, Key: seven}); status.Code(err) != codes.NotFound {
		t.Errorf("a handle that was idle got %v", err)
	}
}

func TestANamedProducersBatchOvertakesNoOther(t *testing.T) {
	ctx := t.Context()
	service, producers := startCounters(t, "counts")
	handle := must(service.OpenRing(ctx, &wire.OpenRingRequest{Name: counts, Producer: "loader"})).Handle
	tell := func(sequence, oldest, position uint64) error {
		_, err := service.Tell(ctx, &wire.RingBatch{Handle: handle, Sequence: sequence, Oldest: oldest, Keys: seven, Messages: []byte{1}, Positions: binary.LittleEndian.AppendUint64(nil, position)})
		return err
	}
	if err := tell(2, 1, 2); status.Code(err) != codes.InvalidArgument {
		t.Fatalf("a batch that came ahead of its turn got %v", err)
	}
	must(0, producers[0].Pause(ctx))
	// Of two batches with one sequence, one is refused once the other is running.
	first := make(chan error, 2)
	for _, position := range []uint64{0, 1} {
		go func() { first <- tell(1, 1, position) }()
	}
	if err := <-first; status.Code(err) != codes.InvalidArgument {
		t.Fatal(err)
	}
	if err := tell(2, 2, 2); !errors.Is(err, messages.ErrNotDelivered) {
		t.Errorf("a batch beside another got %v", err)
	}
	must(0, producers[0].Resume(ctx))
	must(0, errors.Join(<-first, tell(2, 2, 2)))
	if state := must(service.Read(ctx, &wire.ReadRequest{Handle: handle, Key: seven})).State; state[0] != 2 {
		t.Errorf("two batches made the count %d", state[0])
	}
}

func TestAConsumerHearsOfAGap(t *testing.T) {
	const sent = 1 << 16
	ctx := t.Context()
	service, _ := startCounters(t, "counts")
	handle := must(service.OpenRing(ctx, &wire.OpenRingRequest{Name: counts})).Handle
	for i := range uint64(16) {
		must(service.Tell(ctx, &wire.RingBatch{Handle: handle, Sequence: i + 1, Keys: &wire.RingKeys{Data: slices.Repeat(seven.Data, sent/16)}, Messages: slices.Repeat([]byte{1}, sent/16)}))
	}
	stream := must(service.Consume(ctx))
	must(0, stream.Send(&wire.ConsumeRequest{Consumer: &wire.ConsumerName{Name: counts, Output: "counts", Consumer: "late"}}))
	must(stream.Recv())
	var had, missed uint64
	for had+missed < sent {
		must(0, stream.Send(&wire.ConsumeRequest{Commit: true, WaitMilliseconds: new(uint32(60_000))}))
		page := must(stream.Recv())
		if len(page.Values) == 0 && page.Missed == 0 || len(page.Values) > 0 && page.Values[0] != byte(had+missed+1) {
			t.Fatalf("after %d publications and a gap of %d came %d more", had, missed, len(page.Values))
		}
		had, missed = had+uint64(len(page.Values)), missed+page.Missed
	}
	if had == 0 || missed == 0 || had+missed != sent {
		t.Errorf("of %d publications it had %d and missed %d", sent, had, missed)
	}
}
