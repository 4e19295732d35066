package sharded

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

const (
	// Protocol is the signature of every call. A new field or call does not change it.
	Protocol = 2
	// RegistryKind has one shard.
	RegistryKind = "(rings)"
	// FrameMethod takes a frame for any of the ring's shards on the node.
	FrameMethod = "frame"

	callPause = 50 * time.Millisecond
)

// RegistryShard is the shard of the registry.
var RegistryShard = naming.ShardID{Kind: RegistryKind, Name: "0"}

// A Method is a call other than a frame. Each may be repeated without harm.
type Method[Request, Reply proto.Message] string

// The calls to the registry.
const (
	OpenCall     Method[*schema.OpenRequest, *schema.Definition]   = "open"
	DeleteCall   Method[*schema.Ticket, *schema.Definition]        = "delete"
	ListCall     Method[*schema.Nothing, *schema.Definitions]      = "list"
	ChangeCall   Method[*schema.Change, *schema.Definition]        = "change"
	UploadCall   Method[*schema.Upload, *schema.Uploaded]          = "upload"
	PositionCall Method[*schema.PositionRequest, *schema.Position] = "position"
	// StreamsCall stores a ring's streams if their revision is the next, and returns those that are stored.
	StreamsCall Method[*schema.Streams, *schema.Streams] = "streams"
)

// The calls to a shard.
const (
	StatusCall Method[*schema.StatusRequest, *schema.Status]      = "status"
	JoinCall   Method[*schema.Section, *schema.Marks]             = "join"
	ReadCall   Method[*schema.ReadRequest, *schema.ReadReply]     = "read"
	ListenCall Method[*schema.ListenRequest, *schema.ListenReply] = "listen"
	PullCall   Method[*schema.PullRequest, *schema.PullReply]     = "pull"
	FaultsCall Method[*schema.FaultsRequest, *schema.Faults]      = "faults"
	ExportCall Method[*schema.ExportRequest, *schema.ExportReply] = "export"
	StageCall  Method[*schema.StageRequest, *schema.Nothing]      = "stage"
	// PresentCall says that a producer is held up, and not idle.
	PresentCall Method[*schema.Section, *schema.Nothing] = "present"
	// UnfinishedCall is a sink's. With Leave, it gives only what the sink would lose if it left now.
	UnfinishedCall Method[*schema.ListenRequest, *schema.Outputs] = "unfinished"
)

// Decode returns a message that has come from another process.
func Decode[M proto.Message](payload []byte) (m M, err error) {
	m = m.ProtoReflect().New().Interface().(M)
	if err = proto.Unmarshal(payload, m); err != nil {
		err = fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
	}
	return m, err
}

// Call calls any shard, of a kind that has so many.
func (m Method[Request, Reply]) Call(ctx context.Context, r *route.Router, id naming.ShardID, shards int, request Request) (reply Reply, err error) {
	start := time.Now()
	for range wait.Attempts(ctx, callPause, callPause) {
		s := transport.NewSlot()
		s.Kind, s.Method, s.Signature = id.Kind, string(m), Protocol
		s.Deadline, _ = ctx.Deadline()
		if s.Payload, err = (proto.MarshalOptions{}).MarshalAppend(s.Payload, request); err != nil {
			return reply, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
		}
		failure := r.CallShard(ctx, id, uint32(shards), s)
		if failure == nil {
			reply, err = Decode[Reply](s.Result)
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
	return m.Call(ctx, r, RegistryShard, 1, request)
}

// Shard calls one of a ring's shards.
func (m Method[Request, Reply]) Shard(ctx context.Context, r *route.Router, d *schema.Definition, shard int, request Request) (Reply, error) {
	return m.Call(ctx, r, d.Shard(shard), d.Shards(), request)
}

// EveryShard calls all of a ring's shards at once.
func (m Method[Request, Reply]) EveryShard(ctx context.Context, r *route.Router, d *schema.Definition, request Request) ([]Reply, error) {
	replies := make([]Reply, d.Shards())
	calls, ctx := errgroup.WithContext(ctx)
	for i := range replies {
		calls.Go(func() (err error) {
			replies[i], err = m.Shard(ctx, r, d, i, request)
			return err
		})
	}
	return replies, calls.Wait()
}
