package transport

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/granary/granary/internal/base/wait"
)

const (
	// window is how many bytes may wait in an outbox before senders must wait
	// too. The entry that crosses it is let in whole, whatever its size.
	window = 4 << 20
	// maxBatch leaves room for that entry and its header.
	maxBatch = window + MaxPayload + 1<<20
	// flowWindow is what HTTP/2 may have in flight beyond the outbox.
	flowWindow = 16 << 20
	// socketBuffer is the size of gRPC's buffers for reading and writing.
	socketBuffer = 256 << 10

	// A peer that is silent for pingAfter is pinged, and dropped if it stays
	// silent for pingWait more. gRPC allows no shorter pingAfter.
	pingAfter, pingWait = 10 * time.Second, 10 * time.Second

	clusterHeader = "granary-cluster"
)

// An outbox gathers entries from many goroutines into batches for one writer.
type outbox struct {
	mu     sync.Mutex
	batch  []byte
	taken  uint64        // batches handed to the writer so far
	room   chan struct{} // closed when the batch is taken; nil if nobody waits
	closed bool
	wake   chan struct{} // holds a token while the writer has something to do

	ahead [][]byte    // full batches that leave before batch
	spill *byteBudget // what they are charged to; nil if there may be none
}

// A byteBudget is the bytes that are left of a limit.
type byteBudget struct{ atomic.Int64 }

func (a *byteBudget) take(n int) bool {
	for left := a.Load(); left >= int64(n); left = a.Load() {
		if a.CompareAndSwap(left, left-int64(n)) {
			return true
		}
	}
	return false
}

func newOutbox() outbox { return outbox{wake: make(chan struct{}, 1)} }

// full returns a channel to wait on if there is no room. The caller holds mu.
func (o *outbox) full() <-chan struct{} {
	if len(o.batch) < window || o.closed {
		return nil
	}
	if o.spill != nil && o.spill.take(cap(o.batch)) {
		o.ahead, o.batch = append(o.ahead, o.batch), nil
		return nil
	}
	return o.progress()
}

// progress returns a channel that is closed when the writer next takes a batch,
// or the outbox is shut. The caller holds mu.
func (o *outbox) progress() <-chan struct{} {
	if o.room == nil {
		o.room = make(chan struct{})
	}
	return o.room
}

// put replaces the batch with a longer one. The caller holds mu.
func (o *outbox) put(longer []byte) {
	if len(o.batch) == 0 {
		wait.Wake(o.wake)
	}
	o.batch = longer
}

// shut makes the writer stop after what is already here. The caller holds mu.
func (o *outbox) shut() {
	o.closed = true
	wait.Wake(o.wake)
	o.makeRoom()
}

func (o *outbox) makeRoom() {
	if o.room != nil {
		close(o.room)
		o.room = nil
	}
}

// next takes the oldest batch, in exchange for an empty buffer. The caller holds mu.
func (o *outbox) next(empty []byte) (batch []byte, last bool) {
	o.taken++
	o.makeRoom()
	if len(o.ahead) == 0 {
		batch, o.batch = o.batch, empty
		return batch, o.closed
	}
	batch = o.ahead[0]
	o.ahead = slices.Delete(o.ahead, 0, 1)
	o.spill.Add(int64(cap(batch)))
	wait.Wake(o.wake)
	return batch, false
}

// write sends batches until the outbox is shut or the stream fails.
func (o *outbox) write(send func(any) error) error {
	var out frame
	for closed := false; !closed; {
		<-o.wake
		// One yield lets the goroutines that are ready add their entries. It
		// doubles throughput under load, and costs a lone call no timer's delay.
		runtime.Gosched()
		o.mu.Lock()
		out.bytes, closed = o.next(out.bytes)
		o.mu.Unlock()
		if len(out.bytes) > 0 {
			if err := send(&out); err != nil {
				return err
			}
		}
		out.bytes = Reuse(out.bytes)
	}
	return nil
}

// A frame is an encoded rpc.Batch.
type frame struct{ bytes []byte }

// A bounded message is refused unread beyond its own limit. Decoded, a list of empty
// entries takes some forty times its bytes.
type bounded interface{ MaxBytes() int }

// A screened message may rightly be large, so it looks at the lengths of its lists
// before they are decoded.
type screened interface{ Screen(encoded []byte) error }

// codec passes frames and Bulk messages through, and leaves other messages to protobuf.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if f, ok := v.(*frame); ok {
		// gRPC reads the bytes after SendMsg has returned.
		return mem.BufferSlice{mem.SliceBuffer(Keep(nil, f.bytes))}, nil
	}
	if b, ok := v.(Bulk); ok {
		return b.MarshalBulk(), nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if f, ok := v.(*frame); ok {
		f.bytes = slices.Grow(Reuse(f.bytes), data.Len())[:data.Len()]
		data.CopyTo(f.bytes)
		return nil
	}
	if b, ok := v.(Bulk); ok {
		return b.UnmarshalBulk(data)
	}
	if b, ok := v.(bounded); ok && data.Len() > b.MaxBytes() {
		return fmt.Errorf("the message has %d bytes and the limit is %d", data.Len(), b.MaxBytes())
	}
	if s, ok := v.(screened); ok {
		whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer whole.Free()
		if err := s.Screen(whole.ReadOnlyData()); err != nil {
			return err
		}
		data = mem.BufferSlice{whole} // so that protobuf does not join the pieces again
	}
	return c.CodecV2.Unmarshal(data, v)
}
