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
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/ring/lines"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/messages"
)

const counter = `package anything

import "github.com/granary/granary/ringkernel"

//granary:ring
func Count(c ringkernel.Context, n *uint8, more uint8) [4096]uint8 {
	*n += more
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
		h := must(producer.Open(ctx, router, producer.Config{Name: name, Shards: 2, Members: []producer.Member{{Spec: spec}}}))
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
