// Package serve answers the calls to the registry and to shards, other than frames.
package serve

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

// maxCalls bounds those that a node is serving.
const maxCalls = 1 << 16

// A Server runs a node's calls.
type Server struct {
	// Working has all the goroutines of the node's rings.
	Working sync.WaitGroup
	calls   atomic.Int32
}

// A Method is the name of a call in one version of the protocol.
type Method struct {
	Protocol uint64
	Name     string
}

// Methods are those of a T.
type Methods[T any] map[Method]func(T, context.Context, []byte) ([]byte, error)

// Handle adds one.
func Handle[T any, Request, Reply proto.Message](methods Methods[T], m sharded.Method[Request, Reply], f func(T, context.Context, Request) (Reply, error)) {
	methods[Method{sharded.Protocol, string(m)}] = func(on T, ctx context.Context, payload []byte) ([]byte, error) {
		request, err := sharded.Decode[Request](payload)
		if err != nil {
			return nil, err
		}
		reply, err := f(on, ctx, request)
		if err != nil {
			return nil, err
		}
		return proto.Marshal(reply)
	}
}

// Serve runs a call on a goroutine of its own. An error with no class is final.
func (methods Methods[T]) Serve(server *Server, s mesh.Shard, on T, r *transport.Request, to transport.Replier) *fault.Error {
	f, id, payload := methods[Method{r.Signature, r.Method}], r.ID, transport.Keep(nil, r.Payload)
	if f == nil {
		return fault.Refused(fmt.Errorf("%w: node %s speaks version %d of the rings' protocol, and has no call %q of version %d; upgrade the older of the node and its caller",
			messages.ErrBadMessage, s.Node.Name(), sharded.Protocol, r.Method, r.Signature))
	}
	if server.calls.Add(1) > maxCalls {
		server.calls.Add(-1)
		return fault.Busy(fmt.Errorf("%w: node %s has %d calls for rings in progress", messages.ErrFull, s.Node.Name(), maxCalls))
	}
	ctx, cancel := context.WithCancel(s.Context())
	to.Admitted(id, canceler(cancel))
	server.Working.Go(func() {
		defer server.calls.Add(-1)
		defer cancel()
		reply, err := f(on, ctx, payload)
		classed, _ := errors.AsType[*fault.Error](err)
		switch {
		case !s.Lease.Held():
			classed = s.Lapsed()
		case err != nil && (ctx.Err() != nil || errors.Is(err, store.ErrFenced)):
			classed = fault.Moved(NotFinal(err))
		case err != nil && classed == nil:
			classed = fault.Refused(err)
		}
		to.Reply(id, reply, classed)
	})
	return nil
}

type canceler func()

func (c canceler) Cancel() { c() }

// Retryable marks the store's trouble as worth another try, unless it is in what was saved.
func Retryable(err error) error {
	if err == nil || errors.Is(err, messages.ErrBadState) || errors.Is(err, store.ErrFenced) {
		return err
	}
	return fault.Busy(NotFinal(err))
}

// NotFinal keeps a device's end from being taken for the ring's.
func NotFinal(err error) error {
	if sharded.IsFinal(err) {
		return errors.New(err.Error())
	}
	return err
}
