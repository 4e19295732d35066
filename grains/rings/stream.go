package rings

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/ringkernel"
)

// A Stream asks without waiting, and gives the replies in the order of the messages.
// One goroutine may send while another receives. It holds up to
// ringkernel.StreamWindow replies, and nothing that needs closing.
type Stream[K ringkernel.KeyType, S, M, R any] struct {
	ring *Ring[K, S, M, R]
	// room has a token for each message from before its Send until its Receive.
	room   chan struct{}
	sent   chan *single[K, M, R]
	oldest *single[K, M, R] // whose Receive ran out of time
	closed bool
	close  sync.Once
}

// Stream starts a stream.
func (r *Ring[K, S, M, R]) Stream() *Stream[K, S, M, R] {
	const n = ringkernel.StreamWindow
	return &Stream[K, S, M, R]{ring: r, room: make(chan struct{}, n), sent: make(chan *single[K, M, R], n)}
}

// Send queues a message, and waits while the window or the producer is full. After an
// error the message was not sent, and Receive has nothing for it.
func (s *Stream[K, S, M, R]) Send(ctx context.Context, key K, message M) error {
	return s.ring.with(func(p *place) error {
		switch {
		case s.closed:
			return fmt.Errorf("%w: the stream has had its CloseSend", ringkernel.ErrClosed)
		case s.ring.options.Ring.RefuseWhenFull && len(s.room) == cap(s.room):
			return fmt.Errorf("%w: receive some of the stream's %d replies first", ringkernel.ErrQueueFull, cap(s.room))
		}
		select {
		case s.room <- struct{}{}:
		case <-ctx.Done():
			return fmt.Errorf("receive some of the stream's replies first: %w", ctx.Err())
		case <-p.Done():
			return p.Err()
		}
		call := newSingle[R](p, layout.OpAsk, key, message)
		err := p.Start(ctx, &call.Call)
		if err == nil {
			s.sent <- call
		} else {
			<-s.room
		}
		return err
	})
}

// CloseSend is the sender's last call. Receive returns io.EOF after the last reply.
func (s *Stream[K, S, M, R]) CloseSend() {
	s.closed = true
	s.close.Do(func() { close(s.sent) })
}

// Receive returns the key and the reply of the oldest message not yet received, or its
// *[ringkernel.Fault]; the stream goes on after one. If ctx ends first, the reply is
// left for the next call.
func (s *Stream[K, S, M, R]) Receive(ctx context.Context) (key K, reply R, err error) {
	p, err := s.ring.opened()
	if err == nil && s.oldest == nil {
		s.oldest, err = ring.Receive(ctx, p.Handle, s.sent)
	}
	if err != nil || s.oldest == nil {
		return key, reply, cmp.Or(err, io.EOF)
	}
	call := s.oldest
	failures, err := p.Wait(ctx, &call.Call)
	if err == nil {
		s.oldest = nil
		<-s.room
	}
	reply, err = call.outcome(failures, err)
	return call.key[0], reply, err
}
