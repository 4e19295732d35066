package sharded

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

const (
	// Protocol is the signature of every call. It changes with the form of any.
	Protocol = 1
	// PollWait is how long a call waits for news before it answers that there is none.
	PollWait = time.Second
	// A pause before another try doubles from the first to the last.
	firstPause, lastPause = time.Millisecond, 50 * time.Millisecond
)

// A Method is a call other than a frame. Each may be repeated without harm.
type Method[Request, Reply any] string

func (m Method[Request, Reply]) call(ctx context.Context, r *route.Router, id naming.ShardID, shards int, request Request) (reply Reply, err error) {
	payload, start := ToJSON(request), time.Now()
	for range wait.Attempts(ctx, lastPause, lastPause) {
		s := transport.NewSlot()
		s.Kind, s.Method, s.Signature, s.Payload = id.Kind, string(m), Protocol, append(s.Payload, payload...)
		s.Deadline, _ = ctx.Deadline()
		failure := r.CallShard(ctx, id, uint32(shards), s)
		if failure == nil {
			err = json.Unmarshal(s.Result, &reply)
		}
		s.Free()
		switch {
		case failure == nil:
			return reply, err
		case !errors.Is(failure, messages.ErrOutcomeUnknown) || ctx.Err() != nil || time.Since(start) > r.CallTimeout():
			return reply, failure.Cause()
		}
		r.Forget(id)
	}
	return reply, fault.Refused(ctx.Err()).Cause()
}

// Registry calls the registry.
func (m Method[Request, Reply]) Registry(ctx context.Context, r *route.Router, request Request) (Reply, error) {
	return m.call(ctx, r, RegistryShard, 1, request)
}

func (m Method[Request, Reply]) shard(ctx context.Context, r *route.Router, d *Definition, shard int, request Request) (Reply, error) {
	return m.call(ctx, r, d.shard(shard), d.Shards, request)
}

// EveryShard calls all of a ring's shards at once.
func (m Method[Request, Reply]) EveryShard(ctx context.Context, r *route.Router, d *Definition, request Request) ([]Reply, error) {
	replies := make([]Reply, d.Shards)
	calls, ctx := errgroup.WithContext(ctx)
	for i := range replies {
		calls.Go(func() (err error) {
			replies[i], err = m.shard(ctx, r, d, i, request)
			return err
		})
	}
	return replies, calls.Wait()
}

// ToJSON is for this package's own types, which always have that form.
func ToJSON(v any) []byte {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return encoded
}
