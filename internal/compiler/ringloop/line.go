package ringloop

import "github.com/granary/granary/internal/ring/layout"

// asked has the message that came on the line, and then its reply.
func asked() *byte {
	if sizes.Warp {
		return onChip(4 * (sizes.AskWords + sizes.AnswerWords))
	}
	return at[byte](work(), geometry().Asked)
}

func ask() *layout.Ask { return at[layout.Ask](asked(), sizes.RecordBytes) }

func onLine(i int) *uint64 { return at[uint64](argument(layout.LineArg), 8*i) }

func watchers() int {
	if sizes.Warp {
		return groupLen()
	}
	return 1
}

func anyWatcher(holds bool) bool {
	if sizes.Warp {
		return vote(holds)
	}
	return holds
}

// receive waits for the message that has a tag. Reads of one line of the host's go one after another, about
// 2 us each, so the watchers read all of it at once. They give up on a host that may have been killed.
func receive(worker, tag uint32) bool {
	for range geometry().Patience {
		missing, stop := false, false
		for i := int(worker); i <= sizes.AskWords; i += watchers() {
			if word := loadMapped(onLine(i)); i == sizes.AskWords {
				stop = word != 0
			} else {
				*at[uint32](asked(), 4*i) = uint32(word)
				missing = missing || uint32(word>>32) != tag
			}
		}
		if anyWatcher(stop) {
			break
		}
		if !anyWatcher(missing) {
			return true
		}
		pause()
	}
	return false
}

// noteChange makes the answer of the lane's counters after its message, times 1, and those before, times minusOne.
func (t *turn) noteChange(sign uint32) {
	now, ring := &t.lane.Progress, ringNumber(at[layout.Record](asked(), 0).Ring)
	a := at[layout.Answer](asked(), 4*sizes.AskWords+sizes.ReplyBytes)
	if sign != 1 {
		*at[uint64](a, 0) = 0
	}
	a.NextExpiry = now.NextExpiry
	a.Ran += uint8(sign * now.Head)
	a.Handled += uint8(sign * uint32(now.Messages[ring]))
	a.Keys += int8(sign * now.Keys[ring])
	if told := t.report(); sign == 1 {
		a.Sent = uint8(min(now.Sent^told.Sent, 1))
		told.Head, t.positions().Tail, told.NextExpiry = now.Head, now.Head, now.NextExpiry
	}
}

func sendAnswer(worker, tag uint32) {
	anyWatcher(false)
	for i := int(worker); i < sizes.AnswerWords; i += watchers() {
		storeMapped(onLine(sizes.AnswerAt+i), uint64(tag)<<32|uint64(*at[uint32](asked(), 4*(sizes.AskWords+i))))
	}
	if worker == 0 {
		common().Served = tag
	}
}
