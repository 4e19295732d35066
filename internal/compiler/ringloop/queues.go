package ringloop

import (
	"sync/atomic"
	"unsafe"

	"github.com/granary/granary/internal/ring/layout"
)

// A queue is one of a lane's three.
type queue struct {
	start *byte
	mask  uint32
	size  int
}

func (t *turn) queue(start uint64, size int) queue {
	length := geometry().Queue
	return queue{nth[byte](queues(), start, t.index, int(length)*size), length - 1, size}
}

func (q queue) record(position uint32) *layout.Record {
	return nth[layout.Record](q.start, 0, position&q.mask, q.size)
}

func (t *turn) inputs() queue  { return t.queue(geometry().Inputs, sizes.RecordBytes) }
func (t *turn) replies() queue { return t.queue(geometry().Replies, sizes.ReplyBytes) }
func (t *turn) events() queue  { return t.queue(geometry().Events, sizes.EventBytes) }

func (t *turn) newEvent() *layout.Record {
	position := t.lane.Progress.EventTail
	t.lane.Progress.EventTail = position + 1
	return t.events().record(position)
}

func (t *turn) positions() *layout.Positions {
	return nth[layout.Positions](queues(), geometry().Positions, t.index, sizes.PositionsBytes)
}

func (t *turn) report() *layout.Report {
	return nth[layout.Report](queues(), geometry().Reports, t.index, int(unsafe.Sizeof(layout.Report{})))
}

// hostsWord reads a word of the queues that the host writes.
func hostsWord(p *uint32) uint32 {
	if sizes.Mail {
		return *p
	}
	return atomic.LoadUint32(p)
}

// publish tells a host that shares the queues. What a message caused is published before its end is.
func (t *turn) publish() {
	now, told := &t.lane.Progress, t.report()
	for ring := range sizes.Rings {
		atomic.StoreUint64(&told.Messages[ring], now.Messages[ring])
		atomic.StoreUint64(&told.Faults[ring], now.Faults[ring])
		atomic.StoreUint32(&told.Keys[ring], now.Keys[ring])
	}
	atomic.StoreUint32(&told.NextExpiry, now.NextExpiry)
	atomic.StoreUint32(&told.Crowded, now.Crowded)
	atomic.StoreUint32(&told.EventTail, now.EventTail)
	if sizes.Outgoing {
		atomic.StoreUint32(&told.Received, now.Received)
	}
	atomic.StoreUint32(&told.Head, now.Head)
	atomic.StoreUint32(&told.Moves, now.Moves)
}

// The rest is the mail, for a device that has its own copy of the queues.

func tally() *layout.Tally { return at[layout.Tally](work(), geometry().Tally) }

func unpack(worker, patches uint32) {
	g := geometry()
	for i := worker; i < patches; i += g.Workers {
		p := nth[layout.Patch](work(), g.Patches, i, int(unsafe.Sizeof(layout.Patch{})))
		*at[uint64](queues(), 8*p.Word) = p.Value
	}
}

func addChange[T uint32 | uint64](sum *uint32, now T, told *T) {
	if now != *told {
		atomic.AddUint32(sum, uint32(now-*told))
		*told = now
	}
}

// post ends a lane's launch. The lane's Report is what the host has been told so far.
func (t *turn) post(posted uint32) {
	now, told, sums := &t.lane.Progress, t.report(), tally()
	for ring := range sizes.Rings {
		addChange(&sums.Keys[ring], now.Keys[ring], &told.Keys[ring])
		addChange(&sums.Messages[ring], now.Messages[ring], &told.Messages[ring])
		addChange(&sums.Faults[ring], now.Faults[ring], &told.Faults[ring])
	}
	addChange(&sums.Moves, now.Moves, &told.Moves)
	addChange(&sums.Sent, now.Sent, &told.Sent)
	addChange(&sums.Received, now.Received, &told.Received)
	if now.Head == told.Head && now.EventTail == told.EventTail && now.NextExpiry == told.NextExpiry && now.Crowded|told.Crowded == 0 {
		return
	}
	inputs := t.inputs()
	length := 1 + layout.LetterReport/8 + (now.EventTail-told.EventTail)*uint32(sizes.EventBytes/8)
	for i := told.Head; i != now.Head; i++ {
		if layout.HasReply(inputs.record(i).Op) {
			length += uint32(sizes.ReplyBytes / 8)
		}
	}
	letter := nth[uint64](at[byte](sums, 0), uint64(unsafe.Sizeof(*sums)), atomic.AddUint32(&sums.Posted, length)-length-posted, 8)
	*letter = uint64(t.index)
	letter = write(at[uint64](letter, 8), now, layout.LetterReport)
	for i := told.Head; i != now.Head; i++ {
		if layout.HasReply(inputs.record(i).Op) {
			letter = write(letter, t.replies().record(i), sizes.ReplyBytes)
		}
	}
	for i := told.EventTail; i != now.EventTail; i++ {
		letter = write(letter, t.events().record(i), sizes.EventBytes)
	}
	copyWords(told, now, layout.LetterReport/8)
}

// write adds to a letter, and returns its new end.
func write[T any](end *uint64, from *T, size int) *uint64 {
	copyWords(end, from, size/8)
	return at[uint64](end, size)
}
