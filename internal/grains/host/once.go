package host

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/grains/codec"
	"github.com/granary/granary/messages"
)

const (
	// The pause before a call is repeated doubles from the first to the last.
	firstRepeat, lastRepeat = 2 * time.Millisecond, 250 * time.Millisecond
)

// A receipt is sealed, and holds a hash of the method, one of these, and the
// reply or the rpc.Failure.
const replied, failed = 0, 1

// errInterrupted is the receipt that goes with a save in mid-handler. The
// handler's real outcome replaces it, unless the node dies first.
var errInterrupted = fault.Grain(errors.New("the handler saved part of its work, and was interrupted before it returned"))

func (m *Method) mark() uint64 { return xxhash.Sum64String(m.Name) ^ m.Signature }

func (t *Turn) receipt(reply []byte, failure *fault.Error) store.Record {
	b := binary.LittleEndian.AppendUint64(codec.NewRecord(), t.method.mark())
	if failure == nil {
		b = append(append(b, replied), reply...)
	} else {
		b, _ = proto.MarshalOptions{}.MarshalAppend(append(b, failed), failure.Wire()) // it fails only on bad UTF-8, which fault has replaced
	}
	return store.Record{
		RecordID: store.RecordID{Key: t.grain.key, Class: store.Receipt, Name: t.extra.once},
		Value:    codec.Seal(b), Left: t.grain.shard.kind.Window,
	}
}

// replay answers a repeated call from its receipt.
func (t *Turn) replay(receipt, out []byte) ([]byte, *fault.Error) {
	const header = 9
	b, err := codec.Unseal(receipt)
	switch wire := new(rpc.Failure); {
	case err != nil:
	case len(b) < header:
		err = errors.New("it ends too soon")
	case binary.LittleEndian.Uint64(b) != t.method.mark():
		return out, fault.Grain(fmt.Errorf("%w: idempotency key %.80q was used with another method, or other types: give each call its own", messages.ErrBadMessage, t.extra.once))
	case b[header-1] == replied:
		return append(out, b[header:]...), nil
	default:
		if err = proto.Unmarshal(b[header:], wire); err == nil {
			return out, fault.FromWire(wire)
		}
	}
	return out, fault.Grain(fmt.Errorf("%w: the receipt of an earlier call: %w", messages.ErrBadState, err))
}

// checkOnce refuses an idempotency key that the kind could not honour.
func (k *Kind) checkOnce(r *transport.Request) error {
	switch {
	case len(r.Once) > store.MaxName:
		return fmt.Errorf("%w: the idempotency key has %d bytes and the limit is %d", messages.ErrTooLarge, len(r.Once), store.MaxName)
	case k.Storage == nil || k.Reentrant || r.Tell:
		return fmt.Errorf("%w: an idempotency key needs a call to a kind that has saved state and is not re-entrant: use Call", messages.ErrBadMessage)
	}
	return nil
}

// SendOnce is Send for a request with an idempotency key, which it repeats while
// the outcome is unknown and the owner is sure to remember the key.
func SendOnce(ctx context.Context, from Caller, shards uint32, window time.Duration, s *transport.Slot) *fault.Error {
	if len(s.Once) > store.MaxName {
		return fault.Refused(new(Kind).checkOnce(&s.Request))
	}
	start := time.Now()
	failure := attempt(ctx, from, shards, s)
	if failure == nil || !errors.Is(failure, messages.ErrOutcomeUnknown) {
		return failure
	}
	limit := window - window/10
	if _, bounded := ctx.Deadline(); !bounded {
		limit = min(limit, time.Since(start)+from.origin().router.Patience())
	}
	ctx, cancel := context.WithDeadline(ctx, start.Add(limit))
	defer cancel()
	doubt := failure.Cause()
	for pause := firstRepeat; ; pause = min(2*pause, lastRepeat) {
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return fault.Unknown(errors.Join(doubt, ctx.Err()))
		}
		switch failure = attempt(ctx, from, shards, s); {
		case failure == nil || errors.Is(failure, messages.ErrGrain):
			return failure
		case errors.Is(failure, messages.ErrNotDelivered): // but an earlier one may have been
			return fault.Unknown(fmt.Errorf("%w; repeating it: %w", doubt, failure.Cause()))
		case ctx.Err() == nil:
			doubt = failure.Cause()
		}
	}
}

// attempt sends the request in a slot of its own, where an answer to one that was
// given up cannot land.
func attempt(ctx context.Context, from Caller, shards uint32, s *transport.Slot) *fault.Error {
	own := transport.NewSlot()
	defer own.Free()
	room := own.Payload
	own.Request = s.Request
	own.Payload = transport.Keep(room, s.Payload)
	failure := Send(ctx, from, shards, own)
	if failure == nil {
		s.Result = transport.Keep(s.Result, own.Result)
	}
	return failure
}
