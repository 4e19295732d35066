package ring

import (
	"context"
	"errors"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// chainLanes is the fewest lanes for which the host's caches no longer hold
	// the ends of all queues.
	chainLanes = 64
	// maxChainBytes bounds the messages and replies that go to the device at once.
	maxChainBytes = 64 << 20
	// A thread of the host takes at least minPiece messages, and there are at most maxPieces.
	minPiece, maxPieces = 32 << 10, 8
)

// Chains carry a large batch to a kernel with many lanes. Splitting it among their
// queues would cost the host several cache misses for each message, and the device
// several trips across the bus. So the host writes the messages in the order given,
// each linked to the next of its lane, and copies them over in one piece. A lane's
// queue gets one input, which stands for its whole chain.
type chains struct {
	*plan
	life   *life
	kernel *kernel
	queues *queues
	editor *editor
	input  *input

	// turn is held by one sender for its whole batch, and guards the fields below.
	turn chan struct{}
	// host is pinned memory, as large as the kernel's ChainArg.
	host   gpu.Memory
	block  *pool.Block
	warned bool
	// By piece and lane, the numbers of the first and the last message.
	firsts, lasts [maxPieces][]uint32
}

// suit leaves out senders that may not wait, as they would for the last batch.
func (ch *chains) suit(c *Call) bool {
	return ch.shape.Chains && ch.kernel.linked == nil && c.Len() >= 2*ch.sizes.Lanes && c.Op <= layout.OpAsk &&
		!ch.specs[c.Ring].Refuse && !ch.life.paused.Load()
}

// errNoChains means that there is no memory for them, so the queues must do.
var errNoChains = errors.New("no memory for chains")

// do is Engine.Do for a call that suits chains.
func (ch *chains) do(ctx context.Context, c *Call) (failures []Failure, err error) {
	each := ch.shape.RecordBytes + ch.shape.ReplyBytes
	parts := (c.Len()-1)/(maxChainBytes/each) + 1
	most := (c.Len()-1)/parts + 1
	if err = ch.specs[c.Ring].CheckKeys(c); err == nil {
		err = ch.life.Acquire(ctx, ch.turn)
	}
	if err != nil {
		return nil, ch.unsent(c, err)
	}
	defer func() { <-ch.turn }()
	for c.Sent < c.Len() {
		first, n := c.Sent, min(most, c.Len()-c.Sent)
		inputs, err := ch.send(ctx, c, n, most*each)
		if err != nil {
			return failures, ch.unsent(c, err)
		}
		if c.Sent += n; c.Op == layout.OpTell {
			continue
		}
		at, size := n*ch.shape.RecordBytes, n*ch.shape.ReplyBytes
		if _, err := ch.input.Wait(ctx, inputs); err != nil {
			return failures, err
		}
		if err := ch.editor.edit(ctx, func() error { return ch.transfer(ch.host, ch.kernel.args[layout.ChainArg], at, size) }); err != nil {
			return failures, ch.unanswered(c, err)
		}
		failures = append(failures, ch.gather(c, first, n)...)
	}
	return failures, nil
}

// send queues the next n messages of a call, all or none, and returns the lanes' inputs.
func (ch *chains) send(ctx context.Context, c *Call, n, room int) (*Call, error) {
	err := ch.queues.awaitChains(ctx)
	if err == nil && (ch.host == nil || len(ch.host.Bytes()) < room) {
		err = ch.editor.edit(ctx, func() error { return ch.grow(1 << bits.Len(uint(room-1))) })
	}
	if err != nil {
		return nil, err
	}
	firsts, size := ch.link(c, n), n*ch.shape.RecordBytes
	if err := ch.editor.edit(ctx, func() error { return ch.transfer(ch.kernel.args[layout.ChainArg], ch.host, 0, size) }); err != nil {
		return nil, err
	}
	return ch.queues.queueChains(ctx, c.Ring, layout.Chain{Op: uint32(c.Op), Replies: uint32(size)}, firsts, n)
}

// grow is called during an edit.
func (ch *chains) grow(size int) error {
	ch.freeHost()
	ch.kernel.freeArg(layout.ChainArg)
	block, host, err := ch.kernel.alloc(size, gpu.Pinned)
	if ch.block, ch.host = block, host; err == nil {
		err = ch.kernel.allocArg(layout.ChainArg, size)
	}
	if err != nil {
		ch.freeHost()
		ch.kernel.freeArg(layout.ChainArg)
	}
	if !errors.Is(err, gpu.ErrOutOfMemory) {
		return err
	}
	if !ch.warned {
		ch.warned = true
		ch.kernel.log.Warn("ring has no memory to take a large batch in one piece, so it goes through the queues, slowly", "ring", ch.name(), "error", err)
	}
	return errNoChains
}

func (ch *chains) freeHost() {
	if ch.block != nil {
		ch.block.Release()
	}
	ch.block, ch.host = nil, nil
}

// awaitSender lets a batch that has run fetch its replies, unless ctx or the engine ends first.
func (ch *chains) awaitSender(ctx context.Context) {
	if ch.life.Acquire(ctx, ch.turn) == nil {
		<-ch.turn
	}
}

// close waits for the last sender of an engine that has ended, and frees the host's memory.
func (ch *chains) close() {
	ch.turn <- struct{}{}
	ch.freeHost()
}

// transfer copies between the host's chains and the device's, in an edit.
func (ch *chains) transfer(to, from gpu.Memory, offset, size int) error {
	return ch.kernel.guard(func() error {
		if copier, ok := to.(gpu.Copier); ok {
			if err := copier.CopyFrom(offset, from, offset, size); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		if to == ch.host {
			return from.Read(offset, to.Bytes()[offset:][:size])
		}
		return to.Write(offset, from.Bytes()[offset:][:size])
	})
}

// inParallel does [0, n) in pieces, side by side, and returns their number.
func inParallel(n int, do func(piece, from, to int)) int {
	pieces := max(1, min(n/minPiece, maxPieces, runtime.GOMAXPROCS(0)))
	var others sync.WaitGroup
	for i := 1; i < pieces; i++ {
		others.Go(func() { do(i, n*i/pieces, n*(i+1)/pieces) })
	}
	do(0, 0, n/pieces)
	others.Wait()
	return pieces
}

// link writes the next n messages of a call as chains, and returns the number of
// each lane's first.
func (ch *chains) link(c *Call, n int) []uint32 {
	shape, seed, lanes := &ch.shape.Rings[c.Ring], ch.geometry.Seed, ch.geometry.Lanes
	stride, payloadAt, size := ch.shape.RecordBytes, ch.shape.PayloadAt, shape.Message
	records := ch.host.Bytes()[:n*stride]
	messages := unsafe.Pointer(unsafe.SliceData(c.Messages[c.Sent*size : (c.Sent+n)*size]))
	firsts, lasts := &ch.firsts, &ch.lasts
	pieces := inParallel(n, func(piece, from, to int) {
		if firsts[piece] == nil {
			firsts[piece], lasts[piece] = make([]uint32, lanes), make([]uint32, lanes)
		}
		first, last := firsts[piece], lasts[piece]
		clear(first)
		var key Key
		for i := to - 1; i >= from; i-- {
			record := unsafe.Pointer(&records[i*stride])
			var hash uint64
			if words := (*uint64)(unsafe.Add(record, layout.Header)); c.Strings == nil {
				*words = c.Numbers[c.Sent+i]
				hash = layout.Mix(seed, *words)
			} else {
				layout.PutString(key[:shape.KeyWords], c.Strings[c.Sent+i])
				copy(unsafe.Slice(words, shape.KeyWords), key[:])
				hash = shape.Hash(seed, key[:])
			}
			lane := layout.Scale(uint32(hash>>32), lanes)
			if *(*layout.Link)(record) = (layout.Link{Hash: uint32(hash), Next: first[lane]}); first[lane] == 0 {
				last[lane] = uint32(i + 1)
			}
			if first[lane] = uint32(i + 1); size > 0 {
				move(unsafe.Add(record, payloadAt), unsafe.Add(messages, i*size), size)
			}
		}
	})
	for piece := pieces - 2; piece >= 0; piece-- {
		for lane, later := range firsts[piece+1] {
			if firsts[piece][lane] == 0 {
				firsts[piece][lane] = later
			} else {
				layout.At[layout.Link](records[int(lasts[piece][lane]-1)*stride:], 0).Next = later
			}
		}
	}
	return firsts[0]
}

// gather hands out the replies to n chained messages, which start at index first of their call.
func (ch *chains) gather(c *Call, first, n int) []Failure {
	records, size, stride := ch.host.Bytes(), ch.shape.Rings[c.Ring].Reply, ch.shape.ReplyBytes
	replies := records[n*ch.shape.RecordBytes:][:n*stride]
	results := unsafe.Pointer(unsafe.SliceData(c.Replies[first*size : (first+n)*size]))
	var failures [maxPieces][]Failure
	inParallel(n, func(piece, from, to int) {
		for i := from; i < to; i++ {
			if reply := unsafe.Pointer(&replies[i*stride]); (*layout.Reply)(reply).Status != layout.StatusOK {
				fault := ch.kernel.explain(c.Ring, records[i*ch.shape.RecordBytes:], replies[i*stride:])
				failures[piece] = append(failures[piece], Failure{first + i, fault})
			} else if size > 0 {
				move(unsafe.Add(results, i*size), unsafe.Add(reply, layout.Header), size)
			}
		}
	})
	return slices.Concat(failures[:]...)
}
