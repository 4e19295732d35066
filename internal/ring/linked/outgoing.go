package linked

import (
	"sync/atomic"

	"github.com/granary/granary/internal/ring/layout"
)

func (t *turn) nodeBytes(n uint32) []byte {
	return t.work[int(t.g.Nodes)+int(n-1)*t.shape.NodeBytes:][:t.shape.NodeBytes]
}

func (t *turn) node(n uint32) *layout.Node { return layout.At[layout.Node](t.nodeBytes(n), 0) }
func (t *turn) nodeRecord(n uint32) []byte { return t.nodeBytes(n)[layout.Header:] }

func (t *turn) inbox(lane uint32) *uint32 {
	return layout.At[uint32](t.work, t.g.Inboxes+uint64(lane)*layout.Line)
}

// takeNode returns 0 past the spill limit.
func (t *turn) takeNode() uint32 {
	g := t.g
	if n := t.number*g.Queue + t.lane.NextNode + 1; atomic.CompareAndSwapUint32(&t.node(n).Busy, 0, 1) {
		t.lane.NextNode = (t.lane.NextNode + 1) % g.Queue
		return n
	}
	if atomic.AddUint32(&t.common.Spilled, 1) > g.Spill {
		atomic.AddUint32(&t.common.Spilled, ^uint32(0))
		return 0
	}
	for {
		n := g.Lanes*g.Queue + atomic.AddUint32(&t.common.SpillCursor, 1)%g.SpillNodes + 1
		if atomic.CompareAndSwapUint32(&t.node(n).Busy, 0, 1) {
			return n
		}
	}
}

func (t *turn) freeNode(n uint32) (next uint32) {
	next = t.node(n).Next
	atomic.StoreUint32(&t.node(n).Busy, 0)
	if n > t.g.Lanes*t.g.Queue {
		atomic.AddUint32(&t.common.Spilled, ^uint32(0))
	}
	return next
}

// commit queues all of a handler's outgoing messages or, if there are too few nodes, none.
func (t *table) commit(outgoing []byte) bool {
	size := t.shape.NodeBytes - layout.Header
	nodes := make([]uint32, 0, len(outgoing)/size)
	for ; len(outgoing) > 0; outgoing = outgoing[size:] {
		n := t.takeNode()
		if n == 0 {
			for _, taken := range nodes {
				t.freeNode(taken)
			}
			return false
		}
		nodes = append(nodes, n)
		copy(t.nodeRecord(n), outgoing)
	}
	t.lane.Progress.Sent += uint32(len(nodes))
	atomic.StoreUint32(&t.report.Sent, t.lane.Progress.Sent)
	pending := &t.lane.Pending
	for _, n := range nodes {
		node, r := t.node(n), layout.At[layout.Record](t.nodeRecord(n), 0)
		ring := &t.shape.Rings[r.Ring]
		key := ring.KeyOf(t.nodeRecord(n))
		if r.Op != layout.OpTell {
			node.Next, *pending = 0, n
			pending = &node.Next
			continue
		}
		hash := ring.Hash(t.g.Seed, key)
		r.Hash = uint32(hash)
		for inbox := t.inbox(layout.Scale(uint32(hash>>32), t.g.Lanes)); ; {
			top := atomic.LoadUint32(inbox)
			if node.Next = top; atomic.CompareAndSwapUint32(inbox, top, n) {
				break
			}
		}
	}
	return true
}

func (t *turn) openInbox() {
	for n := atomic.SwapUint32(t.inbox(t.number), 0); n != 0; {
		node := t.node(n)
		node.Next, t.lane.Ready, n = t.lane.Ready, n, node.Next
	}
}
