// Package linked is the rings' kernel on device go: the loop of package ringloop,
// over the same memory, calling the handlers that are linked into the program.
//
// Nothing can count the steps of a Go function, or stop it. So a handler works on
// private copies, which take effect when it returns, and a watchdog stands in for
// the step budget: it fails the message and abandons the goroutine.
package linked

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/ring/layout"
)

// A Handler calls a ring's Go function.
type Handler func(c *Call, state, message, reply unsafe.Pointer)

// A Call is a handler's view of its message.
type Call struct {
	Key   [layout.KeyWords]uint64
	Clock layout.Clock

	ring                  int
	kernel                *Kernel
	memory                [][]byte
	buffers               *[layout.MaxBuffers]layout.Buffer
	mostOutgoing          int
	state, message, reply []uint64
	// outgoing holds a Record for each send and publication.
	outgoing []uint64
	deletes  bool
	// phase is odd while the handler runs, and abandoned once the watchdog has
	// given it up.
	phase atomic.Int64
}

const abandoned = -1

// A refusal is the panic of a handler whose send or publication cannot be made.
type refusal struct {
	status layout.Status
	a, b   int64
}

// Delete deletes the actor when the handler returns.
func (c *Call) Delete() { c.deletes = true }

// link finds a handle among those that the compiler saw.
func (c *Call) link(kind ir.HandleKind, name string, size int) int {
	if c.phase.Load() == abandoned {
		runtime.Goexit()
	}
	i := slices.IndexFunc(c.kernel.rings[c.ring].Handles, func(h ir.Handle) bool { return h.Kind == kind && h.Name == name && h.Size == size })
	if i < 0 {
		panic(fmt.Sprintf("%q is not a package-level variable that the handler names", name))
	}
	return c.kernel.shape.Rings[c.ring].Links[i]
}

// Send queues a message for the ring whose handler has that path.
func (c *Call) Send(path string, key *[layout.KeyWords]uint64, message []byte) {
	ring := c.link(ir.Target, path, len(message))
	if !c.kernel.shape.Rings[ring].Fits(key[0]) {
		panic(refusal{layout.StatusBadKey, int64(key[0]), int64(ring)})
	}
	c.addOutgoing(layout.Record{Op: layout.OpTell, Ring: uint8(ring)}, key, message)
}

// Publish queues a value for an output.
func (c *Call) Publish(name string, value []byte) {
	c.addOutgoing(layout.Record{Hash: uint32(c.link(ir.Output, name, len(value))), Op: layout.OpPublish, Ring: uint8(c.ring)}, &c.Key, value)
}

func (c *Call) addOutgoing(r layout.Record, key *[layout.KeyWords]uint64, payload []byte) {
	shape := c.kernel.shape
	at, words := len(c.outgoing), shape.NodeBytes/8-1
	if at/words >= c.mostOutgoing {
		panic(refusal{status: layout.StatusOverflow})
	}
	c.outgoing = append(c.outgoing, make([]uint64, words)...)
	record, ring := layout.Bytes(c.outgoing[at:]), &shape.Rings[r.Ring]
	*layout.At[layout.Record](record, 0) = r
	copy(c.outgoing[at+1:], key[ring.FirstWord():][:ring.KeyWords])
	copy(record[shape.PayloadAt:], payload)
}

// Bound returns the elements of a buffer, which each have that size.
func (c *Call) Bound(name string, size int) (data unsafe.Pointer, n int) {
	i := c.link(ir.Buffer, name, size)
	b := c.buffers[i]
	return unsafe.Pointer(unsafe.SliceData(c.memory[layout.BoundArg+i][b.Offset:])), int(b.Len)
}
