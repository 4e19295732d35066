package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

// maxRequests bounds the calls, other than frames, that a node is serving.
const maxRequests = 1 << 16

// A handler serves a method for a T.
type handler[T any] func(T, context.Context, []byte) ([]byte, error)

func handle[T, Request, Reply any](table map[string]handler[T], m sharded.Method[Request, Reply], f func(T, context.Context, Request) (Reply, error)) {
	table[string(m)] = func(on T, ctx context.Context, payload []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(payload, &request); err != nil {
			return nil, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
		}
		reply, err := f(on, ctx, request)
		return sharded.ToJSON(reply), err
	}
}

func checkProtocol(r *transport.Request) *fault.Error {
	if r.Signature == sharded.Protocol {
		return nil
	}
	return fault.Refused(fmt.Errorf("%w: the caller speaks version %d of the rings' protocol and the node version %d; upgrade the older", messages.ErrBadMessage, r.Signature, sharded.Protocol))
}

// serve runs a call on a goroutine of its own. An error with no class is final.
func serve[T any](h *Host, s mesh.Shard, table map[string]handler[T], on T, r *transport.Request, to transport.Replier) *fault.Error {
	f, id, payload := table[r.Method], r.ID, transport.Keep(nil, r.Payload)
	if f == nil {
		return fault.Refused(fmt.Errorf("%w %q for a ring", messages.ErrUnknownMethod, r.Method))
	}
	if h.requests.Add(1) > maxRequests {
		h.requests.Add(-1)
		return fault.Busy(fmt.Errorf("%w: node %s has %d calls for rings in progress", messages.ErrFull, s.Node.Name(), maxRequests))
	}
	ctx, cancel := context.WithCancel(s.Context())
	to.Admitted(id, canceler(cancel))
	h.working.Go(func() {
		defer h.requests.Add(-1)
		defer cancel()
		reply, err := f(on, ctx, payload)
		classed, _ := errors.AsType[*fault.Error](err)
		switch {
		case !s.Lease.Held():
			classed = s.Lapsed()
		case err != nil && (ctx.Err() != nil || errors.Is(err, store.ErrFenced)):
			classed = fault.Moved(err)
		case err != nil && classed == nil:
			classed = fault.Refused(err)
		}
		to.Reply(id, reply, classed)
	})
	return nil
}

type canceler func()

func (c canceler) Cancel() { c() }

// retryable marks the store's trouble as worth another try, unless it is in what was saved.
func retryable(err error) error {
	if err == nil || errors.Is(err, messages.ErrBadState) || errors.Is(err, store.ErrFenced) {
		return err
	}
	return fault.Busy(notFinal(err))
}

// notFinal keeps an engine's end from being taken for the ring's.
func notFinal(err error) error {
	if sharded.IsFinal(err) {
		return errors.New(err.Error())
	}
	return err
}

// receiveTraced is receive in a span that lasts until the frame is answered.
func (s *shard) receiveTraced(r *transport.Request, to transport.Replier) *fault.Error {
	if r.Trace == "" {
		return s.receive(r, to)
	}
	name := sharded.NameIn(s.ID.Kind)
	_, span := spans.Start(r.Trace.Clone().Over(context.Background()), spans.Server, "ring "+name)
	span.Text("ring", name).Text("node", s.Node.Name()).Number("bytes", int64(len(r.Payload)))
	failure := s.receive(r, spanReplier{to, span})
	if failure != nil {
		span.End(failure)
	}
	return failure
}

type spanReplier struct {
	transport.Replier
	span spans.Span
}

func (r spanReplier) Reply(id uint64, payload []byte, failure *fault.Error) {
	r.span.End(failure.OrNil())
	r.Replier.Reply(id, payload, failure)
}
