package gateway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"unicode/utf8"

	"google.golang.org/grpc/metadata"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/messages"
)

const forwardedHeader = "granary-forwarded"

func (g *gateway) Call(ctx context.Context, r *wire.CallRequest) (*wire.CallResponse, error) {
	if !g.host.Implements(r.Kind) { // only a node that has the Go types can translate
		// A node that has restarted without a kind is listed with it until its old lease
		// ends, and would pass the call to itself for ever.
		if metadata.ValueFromIncomingContext(ctx, forwardedHeader) != nil {
			return nil, statusOf(fault.Refused(fmt.Errorf("%w: the node that was listed with %.80q no longer implements it", messages.ErrUnknownKind, r.Kind)))
		}
		response, err := forward(metadata.AppendToOutgoingContext(ctx, forwardedHeader, "1"), g.origin, r)
		return response, statusOf(err)
	}
	c := contract.ForeignCall{Key: r.Key, Once: r.IdempotencyKey, Tell: r.Tell, Request: []byte(r.GetJson())}
	if request, ok := r.Request.(*wire.CallRequest_Protobuf); ok {
		c.Protobuf, c.Request = true, request.Protobuf
	}
	reply, err := g.host.CallForeign(ctx, g.origin, r.Kind, r.Method, c)
	switch {
	case err != nil:
		return nil, statusOf(err)
	case len(reply) > transport.MaxPayload:
		return nil, statusOf(fault.Grain(fmt.Errorf("%w: the handler ran, but its reply has %d bytes as JSON and the limit is %d", messages.ErrTooLarge, len(reply), transport.MaxPayload)))
	case r.Tell:
		return new(wire.CallResponse), nil
	case c.Protobuf:
		return &wire.CallResponse{Reply: &wire.CallResponse_Protobuf{Protobuf: reply}}, nil
	}
	return &wire.CallResponse{Reply: &wire.CallResponse_Json{Json: string(reply)}}, nil
}

func (g *gateway) CallStream(stream wire.Granary_CallStreamServer) error { return each(stream, g.Call) }

// A Call is a message for a grain from a program that lacks the kind's Go types.
type Call struct {
	Kind, Key, Method string
	// JSON is the request. With none, that is its type's zero value.
	JSON           string
	IdempotencyKey string
	Tell           bool
}

// Do makes the call, and returns the reply as JSON, or nothing for a tell. Its
// errors are as those of grains.Method.Call.
func (c Call) Do(ctx context.Context, from contract.Caller) (reply string, err error) {
	for _, text := range []string{c.Kind, c.Key, c.Method, c.JSON, c.IdempotencyKey} {
		if !utf8.ValidString(text) {
			return "", fault.Refused(fmt.Errorf("%w: %.80q is not UTF-8", messages.ErrBadMessage, text))
		}
	}
	if len(c.JSON) > transport.MaxPayload {
		return "", fault.Refused(fmt.Errorf("%w: the request has %d bytes and the limit is %d", messages.ErrTooLarge, len(c.JSON), transport.MaxPayload))
	}
	response, err := forward(ctx, from, &wire.CallRequest{
		Kind: c.Kind, Key: c.Key, Method: c.Method, Request: &wire.CallRequest_Json{Json: c.JSON}, IdempotencyKey: c.IdempotencyKey, Tell: c.Tell,
	})
	return response.GetJson(), err
}

// forward hands a request to any member that implements its kind.
func forward(ctx context.Context, from contract.Caller, r *wire.CallRequest) (*wire.CallResponse, error) {
	router, err := contract.RouterOf(from)
	if err != nil {
		return nil, fault.Refused(err)
	}
	members, err := router.Members(ctx)
	if err != nil {
		return nil, fault.Refused(err)
	}
	err = fmt.Errorf("%w: no live node implements %.80q", messages.ErrUnknownKind, r.Kind)
	for _, i := range rand.Perm(len(members)) {
		if !slices.Contains(members[i].Kinds, r.Kind) {
			continue
		}
		var channel *transport.Channel
		if channel, err = router.Channel(ctx, members[i].Address); err != nil {
			continue
		}
		response, err := wire.NewGranaryClient(channel).Call(ctx, r)
		if err != nil && !errors.Is(err, messages.ErrNotDelivered) && !errors.Is(err, messages.ErrGrain) && !errors.Is(err, messages.ErrOutcomeUnknown) {
			return nil, fault.Unknown(err) // no answer came
		}
		return response, err
	}
	return nil, fault.Refused(err)
}
