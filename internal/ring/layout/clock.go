package layout

import (
	"encoding/binary"
	"math"
)

// MaxTimers bounds the timers of an actor.
const MaxTimers = 8

// A time is in nanoseconds since 1970, and between these. So the sum of one and a
// duration that fits between them does not overflow.
const (
	Earliest int64 = math.MinInt64 / 2
	Latest   int64 = math.MaxInt64 / 2
)

// The outputs that the engine publishes to. No output of a user's starts so.
const (
	OwnOutput = "("
	// LateOutput has a time and a message.
	LateOutput = "(late)"
	// RepliesOutput has the replies to a source's records. A sharded ring publishes to it, and to the
	// next, only while it has a consumer.
	RepliesOutput = "(replies)"
	// FaultsOutput has the faults that nobody asked about, each of its own size.
	FaultsOutput = "(faults)"
)

// TimerFuel is what it costs to fire a timer, of the steps that those which an actor fires at once share.
const TimerFuel = 16

// A Due is a time whose top bit is flipped, so that zero is none and the order is kept.
type Due = uint64

// DueAt returns the Due of a time.
func DueAt(time int64) Due { return uint64(time) ^ 1<<63 }

// TimeOf undoes DueAt.
func TimeOf(d Due) int64 { return int64(d ^ 1<<63) }

// A Clock is what the handlers of a timed ring know of time. It ends a worker's scratch. The
// pass fills it in before each, and copies the timers back to the actor after one that succeeds.
//
// An actor that has timers ends with a Due for each, after one that the host knows: no later
// than the first timer, and the time at which the host will send OpWake.
type Clock struct {
	Time, Watermark int64
	// Slot is that of the timer that fires, or -1 for a message.
	Slot int64
	// Fresh is 1 if the message makes the actor. The handler sets Declined if it must not.
	Fresh, Declined int64
	Timers          [MaxTimers]Due
}

// A Moment is that of a message of a timed pass. Before the message, the actor's timers fire
// up to the watermark. Those of OpWake do so if the time is the one that the host knows.
type Moment struct{ Time, Watermark int64 }

// A Cause ends a node of a timed pass. Origin is a hash of the ring and the key that sent
// it, which orders sends of one time whatever the shards.
type Cause struct {
	Time   int64
	Origin uint64
}

// WithTimers returns the sizes of the ring, were each actor to have so many timers.
func (r Ring) WithTimers(timers int) Ring {
	r.Timers = timers
	r.SlotBytes = r.TimersAt() + 8*(timers+min(timers, 1))
	return r
}

// TimersAt is the offset in a slot of the Due that the host knows, which the timers follow.
func (r *Ring) TimersAt() int { return r.StateAt() + 8*r.StateWords }

// TimersOf returns those words of a slot, or none if the ring has no timers.
func (r *Ring) TimersOf(slot []byte) []Due {
	return Words(slot[r.TimersAt():r.SlotBytes])
}

// LateBytes is the size of a struct that has a time and then a message.
func (r *Ring) LateBytes() int { return 8 + RoundUp(max(r.Message, 1), 8) }

// Late returns such a struct.
func (r *Ring) Late(time int64, message []byte) []byte {
	value := make([]byte, r.LateBytes())
	binary.LittleEndian.PutUint64(value, uint64(time))
	copy(value[8:], message)
	return value
}
