package contract

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

const (
	// MaxOnce is the length of the longest idempotency key, in bytes.
	MaxOnce = 255
	// The pause before a call is repeated doubles from the first to the last.
	firstRepeat, lastRepeat = 2 * time.Millisecond, 250 * time.Millisecond
)

// CheckOnce refuses an idempotency key that is too long.
func CheckOnce(key string) error {
	if len(key) > MaxOnce {
		return fmt.Errorf("%w: the idempotency key has %d bytes and the limit is %d", messages.ErrTooLarge, len(key), MaxOnce)
	}
	return nil
}

// SendOnce is Send for a request with an idempotency key, which it repeats while
// the outcome is unknown and the owner is sure to remember the key.
func SendOnce(ctx context.Context, from Caller, shards uint32, window time.Duration, s *transport.Slot) *fault.Error {
	if err := CheckOnce(s.Once); err != nil {
		return fault.Refused(err)
	}
	start := time.Now()
	failure := attempt(ctx, from, shards, s)
	if failure == nil || !errors.Is(failure, messages.ErrOutcomeUnknown) {
		return failure
	}
	limit := window - window/10
	if _, bounded := ctx.Deadline(); !bounded {
		limit = min(limit, time.Since(start)+from.origin().router.CallTimeout())
	}
	ctx, cancel := context.WithDeadline(ctx, start.Add(limit))
	defer cancel()
	doubt := failure.Cause()
	for n := range wait.Attempts(ctx, firstRepeat, lastRepeat) {
		if n == 0 { // that was the attempt above
			continue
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
	return fault.Unknown(errors.Join(doubt, ctx.Err()))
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
