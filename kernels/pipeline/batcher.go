package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// ErrClosed is the error of a request to a Batcher that has been closed.
var ErrClosed = errors.New("batcher is closed")

// MaxBatch bounds BatchOptions.Size.
const MaxBatch = 1 << 20

// BatchOptions say when a batch is complete. The zero value is the default.
type BatchOptions struct {
	// Size is the most requests in a batch; 0 means 256.
	Size int
	// Delay is the longest that a request waits for company; 0 means 1 ms.
	Delay time.Duration
}

// A Batcher gathers single requests from many goroutines, so that one launch
// answers them all.
type Batcher[Request, Reply any] struct {
	opts BatchOptions
	run  func(context.Context, []Request, []Reply) error
	// arrivals has no room: a request waits with its caller, so nothing piles up.
	arrivals chan *pending[Request, Reply]
	life     context.Context
	stop     context.CancelFunc
	done     chan struct{}
}

type pending[Request, Reply any] struct {
	ctx     context.Context
	request Request
	due     time.Time
	// reply and err are set before answered is closed.
	reply    Reply
	err      error
	answered chan struct{}
}

// NewBatcher returns a batcher, which must be closed.
//
// run answers a batch by setting replies[i] for each requests[i], and its error
// goes to every caller in the batch. It has one batch at a time, and may keep
// both slices. Its context ends at Close, or when all those callers have given up.
func NewBatcher[Request, Reply any](opts BatchOptions, run func(ctx context.Context, requests []Request, replies []Reply) error) (*Batcher[Request, Reply], error) {
	switch {
	case opts.Size < 0 || opts.Size > MaxBatch:
		return nil, fmt.Errorf("a batch cannot have %d requests; set Size from 1 to %d, or leave it 0", opts.Size, MaxBatch)
	case opts.Delay < 0:
		return nil, fmt.Errorf("a batch cannot wait for %v; set a positive Delay, or leave it 0", opts.Delay)
	case run == nil:
		return nil, errors.New("a batcher needs a function that answers a batch")
	}
	b := &Batcher[Request, Reply]{
		opts: BatchOptions{Size: cmp.Or(opts.Size, 256), Delay: cmp.Or(opts.Delay, time.Millisecond)},
		run:  run, arrivals: make(chan *pending[Request, Reply]), done: make(chan struct{}),
	}
	b.life, b.stop = context.WithCancel(context.Background())
	go b.serve()
	return b, nil
}

// Do returns the reply to one request. Its batch starts when it is full or its
// first request has waited for Delay, and not before the previous batch has ended.
// If ctx ends first, Do returns at once, and the request may still be run.
func (b *Batcher[Request, Reply]) Do(ctx context.Context, request Request) (reply Reply, err error) {
	if err := ctx.Err(); err != nil {
		return reply, err
	}
	p := &pending[Request, Reply]{ctx: ctx, request: request, due: time.Now().Add(b.opts.Delay), answered: make(chan struct{})}
	select {
	case b.arrivals <- p:
	case <-b.life.Done():
		return reply, ErrClosed
	case <-ctx.Done():
		return reply, ctx.Err()
	}
	select {
	case <-p.answered:
		return p.reply, p.err
	case <-ctx.Done():
		return reply, ctx.Err()
	}
}

// Close stops the running batch and waits for it, or until ctx ends. Requests that
// have no reply yet get ErrClosed.
func (b *Batcher[Request, Reply]) Close(ctx context.Context) error {
	b.stop()
	select {
	case <-b.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("a batch is still running: %w", ctx.Err())
	}
}

func (b *Batcher[Request, Reply]) serve() {
	defer close(b.done)
	for {
		select {
		case first := <-b.arrivals:
			b.answer(b.gather(first))
		case <-b.life.Done():
			return
		}
	}
}

func (b *Batcher[Request, Reply]) gather(first *pending[Request, Reply]) []*pending[Request, Reply] {
	batch := []*pending[Request, Reply]{first}
	timer := time.NewTimer(time.Until(first.due))
	defer timer.Stop()
	for len(batch) < b.opts.Size {
		// Those who came during the last batch join even if the time is up.
		select {
		case p := <-b.arrivals:
			batch = append(batch, p)
			continue
		default:
		}
		select {
		case p := <-b.arrivals:
			batch = append(batch, p)
		case <-timer.C:
			return batch
		case <-b.life.Done():
			return batch
		}
	}
	return batch
}

func (b *Batcher[Request, Reply]) answer(batch []*pending[Request, Reply]) {
	batch = slices.DeleteFunc(batch, func(p *pending[Request, Reply]) bool { return p.ctx.Err() != nil })
	if len(batch) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(b.life)
	defer cancel()
	var gone atomic.Int64
	leave := func() {
		if gone.Add(1) == int64(len(batch)) {
			cancel()
		}
	}
	requests, replies := make([]Request, len(batch)), make([]Reply, len(batch))
	for i, p := range batch {
		requests[i] = p.request
		defer context.AfterFunc(p.ctx, leave)()
	}
	err := ctx.Err()
	if err == nil {
		err = guard("the batch", func() error { return b.run(ctx, requests, replies) })
	}
	if err != nil && b.life.Err() != nil {
		err = ErrClosed
	}
	for i, p := range batch {
		if p.err = err; err == nil {
			p.reply = replies[i]
		} else if p.ctx.Err() != nil {
			p.err = p.ctx.Err()
		}
		close(p.answered)
	}
}
