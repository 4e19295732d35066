package ringloop

import (
	"sync/atomic"

	"github.com/granary/granary/internal/ring/layout"
)

// Nodes carry the lanes' outgoing messages: a handler's sends and publications.

func nodeOffset(n uint32) int { return int(geometry().Nodes) + int(n-1)*sizes.NodeBytes }

func node(n uint32) *layout.Node { return at[layout.Node](work(), nodeOffset(n)) }

func inbox(lane uint32) *uint32 { return nth[uint32](work(), geometry().Inboxes, lane, layout.Line) }

func (t *turn) hasNodes() bool {
	return sizes.Outgoing && (t.lane.Pending != 0 || t.lane.Ready != 0 || peek(inbox(t.index)) != 0)
}

// takeNode takes the next of the lane's own nodes or, if that is still in use, one of the
// spill area. It returns 0 past the spill limit. A worker that has counted
// itself in is sure to find a free node, so it waits for nobody.
func (t *turn) takeNode() uint32 {
	g := geometry()
	if n := t.index*g.Queue + t.lane.NextNode + 1; atomic.LoadUint32(&node(n).Busy) == 0 {
		atomic.StoreUint32(&node(n).Busy, 1)
		t.lane.NextNode = (t.lane.NextNode + 1) & (g.Queue - 1)
		return n
	}
	if atomic.AddUint32(&common().Spilled, 1)-1 >= g.Spill {
		atomic.AddUint32(&common().Spilled, minusOne)
		return 0
	}
	for {
		n := g.Lanes*g.Queue + (atomic.AddUint32(&common().SpillCursor, 1)-1)%g.SpillNodes + 1
		if atomic.CompareAndSwapUint32(&node(n).Busy, 0, 1) {
			return n
		}
	}
}

// freeNode returns the next of the node's list.
func freeNode(n uint32) uint32 {
	freed := node(n)
	next := freed.Next
	atomic.StoreUint32(&freed.Busy, 0)
	if g := geometry(); n > g.Lanes*g.Queue {
		atomic.AddUint32(&common().Spilled, minusOne)
	}
	return next
}

func (t *turn) add(op layout.Op, ring uint32) int {
	n := t.takeNode()
	if n == 0 {
		return 0
	}
	offset := nodeOffset(n)
	added := at[layout.Node](work(), offset)
	recordOf(added).Op, recordOf(added).Ring, added.Next = op, uint8(ring), 0
	if t.sent == 0 {
		t.first = n
	} else {
		node(t.last).Next = n
	}
	t.last = n
	t.sent++
	return offset + layout.Header + sizes.PayloadAt
}

// commit pushes each send on its lane's inbox, and lines up the rest for the host. All
// are counted first, so that the host never sees more received than sent.
func (t *turn) commit() {
	if t.lane.Progress.Sent += t.sent; !sizes.Mail {
		atomic.StoreUint32(&t.report().Sent, t.lane.Progress.Sent)
	}
	for n, pending := t.first, uint32(0); n != 0; {
		this := node(n)
		next := this.Next
		if r := recordOf(this); r.Op == layout.OpTell {
			hash := sizesOf(uint32(r.Ring)).hash(geometry().Seed, keyOf(r))
			r.Hash = uint32(hash)
			push(inbox(layout.Scale(uint32(hash>>32), geometry().Lanes)), this, n)
		} else {
			if this.Next = 0; pending == 0 {
				t.lane.Pending = n
			} else {
				node(pending).Next = n
			}
			pending = n
		}
		n = next
	}
}

func push(stack *uint32, pushed *layout.Node, n uint32) {
	for {
		top := atomic.LoadUint32(stack)
		if pushed.Next = top; atomic.CompareAndSwapUint32(stack, top, n) {
			return
		}
	}
}

// openInbox takes the whole inbox, which is a stack, and turns it oldest first.
func (t *turn) openInbox() {
	for n := atomic.SwapUint32(inbox(t.index), 0); n != 0; {
		this := node(n)
		this.Next, t.lane.Ready, n = t.lane.Ready, n, this.Next
	}
}
