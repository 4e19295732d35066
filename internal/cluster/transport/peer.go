package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/trust"
)

// A Peer is a connection to one node. Once broken it stays so, and ids belong to
// the stream, so a reply can never reach a later connection's call.
type Peer struct {
	address, cluster string
	conn             *grpc.ClientConn
	grid             rpc.GridClient
	hangUp           context.CancelCauseFunc
	done             chan struct{}
	channel          Channel

	outbox  // its lock guards the rest too
	lastID  uint64
	pending map[uint64]pending
}

type pending struct {
	slot  *Slot
	batch uint64 // the call has left once more batches than this are taken
}

// Dial connects to the node at an address, which must belong to the cluster. An
// empty cluster accepts any. With an identity, the node must show a node's
// certificate; with nil, the two speak in the clear.
func Dial(ctx context.Context, address, cluster string, id *trust.Identity) (*Peer, error) {
	conn, err := connection(address, id)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", address, err)
	}
	aside, err := connection(address, id)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("node %s: %w", address, err), conn.Close())
	}
	life, hangUp := context.WithCancelCause(context.Background())
	p := &Peer{
		address: address, cluster: cluster, conn: conn, grid: rpc.NewGridClient(conn),
		hangUp: hangUp, done: make(chan struct{}), outbox: newOutbox(), pending: make(map[uint64]pending),
	}
	p.channel = Channel{peer: p, conn: aside, life: life}
	unwatch := context.AfterFunc(ctx, func() { hangUp(ctx.Err()) })
	stream, err := p.open(life)
	if !unwatch() {
		err = ctx.Err()
	}
	if err != nil {
		hangUp(err)
		return nil, errors.Join(p.explain(err), conn.Close(), aside.Close())
	}
	go p.run(life, stream)
	return p, nil
}

// connection dials nothing until it is used.
func connection(address string, id *trust.Identity) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(newClientCredentials(id)), grpc.WithAuthority(trust.NodeName), grpc.WithNoProxy(),
		grpc.WithDisableRetry(), // a call runs at most once
		grpc.WithStaticStreamWindowSize(flowWindow), grpc.WithStaticConnWindowSize(2*flowWindow),
		grpc.WithReadBufferSize(socketBuffer), grpc.WithWriteBufferSize(socketBuffer), experimental.WithBufferPool(newFramePool()),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingWait}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()), grpc.MaxCallRecvMsgSize(maxBatch)))
}

// open waits for the node's header, so that a call is never sent, and so never
// in doubt, on a stream that was not going to be served.
func (p *Peer) open(life context.Context) (grpc.ClientStream, error) {
	if p.cluster == "" {
		members, err := p.grid.Members(life, new(rpc.MembersRequest))
		if err != nil {
			return nil, err
		}
		p.cluster = members.Cluster
	}
	stream, err := p.grid.Exchange(p.introduce(life))
	if err != nil {
		return nil, err
	}
	header, err := stream.Header()
	if err == nil && header == nil {
		err = stream.RecvMsg(new(frame)) // it ended at once, and this says why
	}
	return stream, err
}

func (p *Peer) introduce(ctx context.Context) context.Context {
	if p.cluster == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, clusterHeader, p.cluster)
}

// explain names the node, and keeps gRPC's types from reaching users.
func (p *Peer) explain(err error) error {
	if err == nil {
		return nil
	}
	if s, ok := status.FromError(err); ok {
		err = errors.New(strings.TrimPrefix(s.Message(), "connection error: desc = "))
	}
	if strings.Contains(err.Error(), "tls: ") { // gRPC keeps only the text
		err = fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	return fmt.Errorf("node %s: %w", p.address, err)
}

// Cluster returns the identity of the node's store.
func (p *Peer) Cluster() string { return p.cluster }

// Members asks the node for the live nodes.
func (p *Peer) Members(ctx context.Context) (*rpc.MembersResponse, error) {
	response, err := p.grid.Members(p.introduce(ctx), new(rpc.MembersRequest))
	return response, p.explain(err)
}

// Locate asks the node for a shard's owner.
func (p *Peer) Locate(ctx context.Context, r *rpc.LocateRequest) (*rpc.LocateResponse, error) {
	response, err := p.grid.Locate(p.introduce(ctx), r)
	return response, p.explain(err)
}

// Call sends the slot's request and waits for the reply.
func (p *Peer) Call(ctx context.Context, s *Slot) *fault.Error {
	if err := p.Send(ctx, s); err != nil {
		return err
	}
	return p.Await(ctx, s)
}

// Send queues the slot's request, behind those sent before. Unless it fails, Await must follow.
func (p *Peer) Send(ctx context.Context, s *Slot) *fault.Error {
	if err := fits("request", s.Payload); err != nil {
		return fault.Refused(err)
	}
	p.mu.Lock()
	for room := p.full(); room != nil; room = p.full() {
		p.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return fault.Refused(fmt.Errorf("node %s is not keeping up: %w", p.address, ctx.Err()))
		}
		p.mu.Lock()
	}
	if p.closed {
		p.mu.Unlock()
		return fault.Moved(fmt.Errorf("the connection to node %s is lost", p.address))
	}
	p.lastID++
	s.ID, s.running = p.lastID, nil
	p.pending[s.ID] = pending{s, p.taken}
	p.put(appendCall(p.batch, &s.Request))
	p.mu.Unlock()
	return nil
}

// Await waits for the reply to a Send.
func (p *Peer) Await(ctx context.Context, s *Slot) *fault.Error {
	err := s.Await(ctx)
	if s.abandoned {
		p.mu.Lock()
		delete(p.pending, s.ID)
		if !p.closed && s.needsCancel(ctx) {
			p.put(appendNumber(p.batch, batchCancellation, s.ID))
		}
		p.mu.Unlock()
	}
	return err
}

// Done is closed once the connection is gone and every call on it has its answer.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Close breaks the connection, for a reason that calls in flight are given.
func (p *Peer) Close(reason error) {
	p.hangUp(reason)
	<-p.done
}

// ErrLeft is behind the loss of a node that closed in good order.
var ErrLeft = errors.New("it has left")

func (p *Peer) run(life context.Context, stream grpc.ClientStream) {
	var writer sync.WaitGroup
	writer.Go(func() { _ = p.write(stream.SendMsg) }) // a failure shows, with its cause, in read
	err := p.read(stream)
	orderly := errors.Is(err, io.EOF)
	if orderly {
		err = ErrLeft
	} else if cause := context.Cause(life); cause != nil {
		err = cause
	}
	err = p.explain(err)
	p.mu.Lock()
	for id, call := range p.pending {
		if orderly || call.batch == p.taken {
			call.slot.Reply(id, nil, fault.Moved(err))
		} else {
			call.slot.Reply(id, nil, fault.Unknown(err))
		}
	}
	p.pending, p.batch = nil, nil // what was declared undelivered must never leave
	p.shut()
	p.mu.Unlock()
	p.hangUp(err)
	_ = p.conn.Close() // it fails only if already closed
	_ = p.channel.conn.Close()
	writer.Wait()
	close(p.done)
}

func (p *Peer) read(stream grpc.ClientStream) error {
	var in frame
	for {
		if err := stream.RecvMsg(&in); err != nil {
			return err
		}
		batch := fields{rest: in.bytes}
		for batch.next() {
			if batch.field != batchReply {
				continue
			}
			id, payload, failure, err := parseReply(batch.bytes)
			if err != nil {
				return err
			}
			p.mu.Lock()
			call, waiting := p.pending[id]
			delete(p.pending, id)
			p.mu.Unlock()
			if waiting {
				call.slot.Reply(id, payload, failure)
			}
		}
		if batch.err != nil {
			return batch.err
		}
		in.bytes = Reuse(in.bytes) // an idle stream should not pin a large batch
	}
}
