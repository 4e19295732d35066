package ring

import (
	"context"
	"errors"
	"fmt"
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
	// A thread of the host takes at least minShare messages, and there are at most maxSharers.
	minShare, maxSharers = 32 << 10, 8
)

// Chains carry a large batch to a kernel with many lanes. Dealing it to their
// queues would cost the host several cache misses for each message, and the device
// several trips across the bus. So the host writes the messages in the order given,
// each linked to the next of its lane, and copies them over in one piece. A lane's
// queue gets one input, which stands for its whole chain.
type chains struct {
	// turn is held by the sender that uses the rest.
	turn chan struct{}
	// host is pinned memory, as large as the kernel's ChainArg.
	host  gpu.Memory
	block *pool.Block
	// running is the inputs of the last batch. They may outlast their sender's turn.
	// Engine.mu guards changes to it, and to the number of messages that it stands for.
	running  *Call
	messages int
	warned   bool
	// By share and lane, the numbers of the first and the last message.
	firsts, lasts [maxSharers][]uint32
}

// suitsChains leaves out senders that may not wait, as they would for the last batch.
func (e *Engine) suitsChains(c *Call) bool {
	if !e.shape.Chains || e.linked != nil || c.Len() < 2*len(e.lanes) || c.Op > layout.OpAsk || e.specs[c.Ring].Refuse {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.paused
}

// errNoChains means that there is no memory for them, so the queues must do.
var errNoChains = errors.New("no memory for chains")

// doChained is Do for a call that suits chains.
func (e *Engine) doChained(ctx context.Context, c *Call) (failures []Failure, err error) {
	each := e.shape.RecordBytes + e.shape.ReplyBytes
	parts := (c.Len()-1)/(maxChainBytes/each) + 1
	most := (c.Len()-1)/parts + 1
	if err = e.specs[c.Ring].CheckKeys(c); err == nil {
		err = e.Acquire(ctx, e.chains.turn)
	}
	if err != nil {
		return nil, e.unsent(c, err)
	}
	defer func() { <-e.chains.turn }()
	for c.Sent < c.Len() {
		first, n := c.Sent, min(most, c.Len()-c.Sent)
		if err := e.sendChains(ctx, c, n, most*each); err != nil {
			return failures, e.unsent(c, err)
		}
		if c.Sent += n; c.Op == layout.OpTell {
			continue
		}
		at, size := n*e.shape.RecordBytes, n*e.shape.ReplyBytes
		if _, err := e.Wait(ctx, e.chains.running); err != nil {
			return failures, err
		}
		if err := e.edit(ctx, func() error { return e.copyChains(e.chains.host, e.memory[layout.ChainArg], at, size) }); err != nil {
			return failures, e.unanswered(c, err)
		}
		failures = append(failures, e.gather(c, first, n)...)
	}
	return failures, nil
}

// sendChains queues the next n messages of a call, all or none.
func (e *Engine) sendChains(ctx context.Context, c *Call, n, room int) error {
	err := e.until(ctx, func() (bool, error) { return e.chains.running == nil || e.chains.running.done.Load(), e.open() })
	if err == nil && (e.chains.host == nil || len(e.chains.host.Bytes()) < room) {
		err = e.edit(ctx, func() error { return e.growChains(1 << bits.Len(uint(room-1))) })
	}
	if err != nil {
		return err
	}
	firsts, size := e.link(c, n), n*e.shape.RecordBytes
	if err := e.edit(ctx, func() error { return e.copyChains(e.memory[layout.ChainArg], e.chains.host, 0, size) }); err != nil {
		return err
	}
	inputs := &Call{Ring: c.Ring, ring: c.Ring, op: layout.OpChain}
	chain := layout.Chain{Op: uint32(c.Op), Replies: uint32(size)}
	return e.gated(ctx, func() error {
		return e.until(ctx, func() (bool, error) {
			done, err := e.offerToAll(inputs, layout.BytesOf(&chain), firsts)
			if done {
				e.chains.running, e.chains.messages = inputs, n
			}
			return done, err
		})
	})
}

func (e *Engine) growChains(size int) error {
	e.dropChains()
	block, host, err := e.alloc(size, gpu.Pinned)
	if e.chains.block, e.chains.host = block, host; err == nil {
		err = e.take(layout.ChainArg, size)
	}
	if err != nil {
		e.dropChains()
	}
	if !errors.Is(err, gpu.ErrOutOfMemory) {
		return err
	}
	if !e.chains.warned {
		e.chains.warned = true
		e.site.log.Warn("ring has no memory to take a large batch in one piece, so it goes through the queues, slowly", "ring", e.name(), "error", err)
	}
	return errNoChains
}

// beyondInputs is how many more messages are in flight than the queues show, at most.
func (c *chains) beyondInputs() int {
	if c.running == nil || c.running.pending == 0 {
		return 0
	}
	return c.messages - c.running.pending
}

func (e *Engine) dropChains() {
	if e.chains.block != nil {
		e.chains.block.Release()
	}
	e.chains.block, e.chains.host = nil, nil
	e.drop(layout.ChainArg)
}

// copyChains copies between the host's chains and the device's, in an edit.
func (e *Engine) copyChains(to, from gpu.Memory, offset, size int) error {
	return e.site.guard(func() error {
		if copier, ok := to.(gpu.Copier); ok {
			if err := copier.CopyFrom(offset, from, offset, size); !errors.Is(err, errors.ErrUnsupported) {
				return err
			}
		}
		if to == e.chains.host {
			return from.Read(offset, to.Bytes()[offset:][:size])
		}
		return to.Write(offset, from.Bytes()[offset:][:size])
	})
}

// share does [0, n) in pieces, side by side, and returns their number.
func share(n int, do func(piece, from, to int)) int {
	pieces := max(1, min(n/minShare, maxSharers, runtime.GOMAXPROCS(0)))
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
func (e *Engine) link(c *Call, n int) []uint32 {
	shape, seed, lanes := &e.shape.Rings[c.Ring], e.geometry.Seed, uint32(len(e.lanes))
	stride, payloadAt, size := e.shape.RecordBytes, e.shape.PayloadAt, shape.Message
	records := e.chains.host.Bytes()[:n*stride]
	messages := unsafe.Pointer(unsafe.SliceData(c.Messages[c.Sent*size : (c.Sent+n)*size]))
	firsts, lasts := &e.chains.firsts, &e.chains.lasts
	pieces := share(n, func(piece, from, to int) {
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
func (e *Engine) gather(c *Call, first, n int) []Failure {
	records, size, stride := e.chains.host.Bytes(), e.shape.Rings[c.Ring].Reply, e.shape.ReplyBytes
	replies := records[n*e.shape.RecordBytes:][:n*stride]
	results := unsafe.Pointer(unsafe.SliceData(c.Replies[first*size : (first+n)*size]))
	var failures [maxSharers][]Failure
	share(n, func(piece, from, to int) {
		for i := from; i < to; i++ {
			if reply := unsafe.Pointer(&replies[i*stride]); (*layout.Reply)(reply).Status != layout.StatusOK {
				fault := e.explain(c.Ring, records[i*e.shape.RecordBytes:], replies[i*stride:])
				failures[piece] = append(failures[piece], Failure{first + i, fault})
			} else if size > 0 {
				move(unsafe.Add(results, i*size), unsafe.Add(reply, layout.Header), size)
			}
		}
	})
	return slices.Concat(failures[:]...)
}

func (e *Engine) unsent(c *Call, cause error) error {
	return fmt.Errorf("ring %s: %d of %d messages were not sent: %w", e.specs[c.Ring].Code.Name, c.Len()-c.Sent, c.Len(), cause)
}

func (e *Engine) unanswered(c *Call, cause error) error {
	return fmt.Errorf("ring %s: no reply, so what was sent may or may not take effect: %w", e.specs[c.Ring].Code.Name, cause)
}
