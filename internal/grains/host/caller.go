package host

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// A Caller is anything that embeds an Origin.
type Caller interface{ origin() Origin }

// An Origin is where a call starts. It has no exported methods, so that the
// public types that embed it show nothing of it.
type Origin struct {
	router *route.Router
	turn   *Turn // nil outside a handler
}

func (o Origin) origin() Origin { return o }

// Outside returns the origin of calls made through a node or a client.
func Outside(r *route.Router) Origin { return Origin{router: r} }

// Inside returns the origin of calls made by a handler.
func Inside(t *Turn) Origin { return Origin{t.grain.shard.Node.Router, t} }

// TurnOf returns the turn of an origin made by Inside.
func TurnOf(o Origin) *Turn { return o.turn }

// Send delivers the slot's request, for a kind with that many shards, and waits
// for the answer.
//
// A tell too is answered, once it is in the mailbox. A sender thus never has two
// messages on their way at once, and no retry can change their order.
func Send(ctx context.Context, from Caller, shards uint32, s *transport.Slot) *fault.Error {
	var o Origin
	if from != nil {
		o = from.origin()
	}
	switch {
	case o.router == nil:
		return fault.Refused(errNoCaller)
	case len(s.Key) > transport.MaxKey:
		return fault.Refused(fmt.Errorf("%w: the key has %d bytes and the limit is %d", messages.ErrTooLarge, len(s.Key), transport.MaxKey))
	}
	if o.turn == nil {
		o.turn, _ = ctx.Value(turnKey{}).(*Turn)
	}
	var bounded bool
	s.Deadline, bounded = ctx.Deadline()
	if o.turn != nil && o.turn.stage.Load() != finished {
		if err := o.turn.extendChain(&s.Request); err != nil {
			return fault.Refused(err)
		}
		if !bounded { // two chains that wait for each other must end somehow
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, o.router.Patience())
			defer cancel()
			s.Deadline, _ = ctx.Deadline()
		}
	}
	return o.router.Call(ctx, shards, s)
}

// extendChain records in a request that this turn is waiting for it.
func (t *Turn) extendChain(r *transport.Request) error {
	r.Chain = append(slices.Clip(t.chain), transport.Link{Kind: t.grain.shard.kind.Name, Key: t.grain.key})
	if t.extra != nil && t.extra.awaiting.Load() {
		r.Chain[len(t.chain)].Kind += awaitingMark
	}
	r.Awaited = t.awaited
	if r.Tell {
		// The owner wants the chain only to know who waits for room in the mailbox.
		r.Chain = r.Chain[max(0, len(r.Chain)-transport.MaxChain):]
		return nil
	}
	if len(r.Chain) > transport.MaxChain {
		return fmt.Errorf("%w: calls from grain to grain are nested over the limit of %d: use Tell for a step", messages.ErrTooLarge, transport.MaxChain)
	}
	target := transport.Link{Kind: r.Kind, Key: r.Key}
	if !slices.Contains(r.Chain, target) {
		return nil
	}
	var path strings.Builder
	for _, l := range r.Chain {
		fmt.Fprint(&path, l, " -> ")
	}
	return fmt.Errorf("%w: %s%s: use Tell for one step", messages.ErrCycle, &path, target)
}
