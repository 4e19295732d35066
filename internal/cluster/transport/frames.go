package transport

import (
	"sync"

	"google.golang.org/grpc/mem"
)

// frameBytes is the size of a full frame of HTTP/2 data, as gRPC sends them.
const frameBytes = 16 << 10

// framePool is gRPC's own pool, except that it does not clear a large frame's buffer,
// which is read into at once. Clearing took a sixth of a receiver's time.
type framePool struct{ mem.BufferPool }

var frames = sync.Pool{New: func() any { return new(make([]byte, frameBytes)) }}

func newFramePool() mem.BufferPool { return framePool{mem.DefaultBufferPool()} }

func (p framePool) Get(n int) *[]byte {
	if n <= frameBytes/4 || n > frameBytes {
		return p.BufferPool.Get(n)
	}
	bytes := frames.Get().(*[]byte)
	*bytes = (*bytes)[:n]
	return bytes
}

func (p framePool) Put(bytes *[]byte) {
	if cap(*bytes) != frameBytes {
		p.BufferPool.Put(bytes)
		return
	}
	frames.Put(bytes)
}
