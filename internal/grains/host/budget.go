package host

import (
	"cmp"
	"fmt"

	"github.com/granary/granary/internal/base/ram"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/messages"
)

const (
	// defaultQueueLimit bounds the bytes in all the mailboxes of a node that has memory to spare.
	defaultQueueLimit = 1 << 30
	// MinQueueLimit is the least that a node may be given instead.
	MinQueueLimit = 1 << 20

	// turnBytes is what a message counts for beside a long payload and its chain:
	// its Turn, a payload that fits inside that, and its place in the mailbox.
	turnBytes = 320
	linkBytes = 32
)

// LimitQueues sets the bound on Queued, or with 0 fits it to the process's memory. It is
// called before any shard is opened.
func (h *Host) LimitQueues(bytes int64) {
	h.queueLimit = cmp.Or(bytes, min(defaultQueueLimit, ram.Limit()/4), defaultQueueLimit)
}

// Queued returns the bytes of the messages that are queued or being handled. Most
// of it comes from the backlog, so that a small message writes no second counter
// that all cores share.
func (h *Host) Queued() int64 { return h.backlog.Load()*turnBytes + h.bulk.Load() }

// charge counts a turn, already in the backlog, against the node's limit. If it
// succeeds, refund must follow.
//
// The last quarter is for grains with empty mailboxes. So hot keys cannot shut the
// others out, and the handlers that would make room can still call other grains.
func (h *Host) charge(t *Turn, idle bool) *fault.Error {
	size := 0
	if len(t.payload) > len(t.room) {
		size = len(t.payload)
	}
	for _, l := range t.chain {
		size += linkBytes + len(l.Kind) + len(l.Key)
	}
	if t.charged = int32(size); size > 0 {
		h.bulk.Add(int64(size))
	}
	queued := h.Queued()
	before := queued - int64(size)
	limit, room := h.queueLimit, ram.Bound(before, h.queueLimit)
	if !idle {
		limit, room = limit-limit/4, room-room/4
	}
	if queued <= limit && before <= room {
		return nil
	}
	h.refund(t)
	if int64(size)+turnBytes > h.queueLimit {
		return fault.Refused(fmt.Errorf("%w: the message takes %d bytes and its node queues at most %d: raise Config.QueueLimit (--queue-limit)",
			messages.ErrTooLarge, size+turnBytes, h.queueLimit))
	}
	if queued <= limit {
		return errNoRoom
	}
	return fault.Busy(fmt.Errorf("%w: the node's mailboxes are at their limit of %d bytes in all", messages.ErrFull, h.queueLimit))
}

func (h *Host) refund(t *Turn) {
	if t.charged > 0 {
		h.bulk.Add(-int64(t.charged))
	}
}
