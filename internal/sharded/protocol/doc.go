// Package protocol has the rules by which a message to a sharded ring takes effect once.
// They are step functions, with no clock, socket or goroutine, so that a seeded
// simulation can drive them.
//
//  1. A producer numbers its messages to each shard, and keeps them in a [Queue] until it
//     hears that the shard's log has them.
//  2. A shard's [Ledger] has a mark for each producer: how many of its messages it has
//     taken. It takes only the next, and tells the producer the mark.
//  3. What a shard takes at once is a [Round]. Its entry in the log is enough to do it
//     again, with the same outcome, and with no other shard at hand.
//  4. Nothing that came of a round leaves its device until the log has the entry.
//  5. A shard is a producer too. Its sends are input to a later round of their receiver.
//  6. A named producer that starts again learns how far each range of keys had got, and
//     leaves those messages out; see [Resume].
package protocol

import (
	"strconv"
	"time"
)

const (
	// BatchBytes bounds a batch. A frame takes no more once it has that much.
	BatchBytes = 1 << 20
	// BatchMessages does the same by their number.
	BatchMessages = 1 << 16
	// ForgetSilent is how long a silent producer with no name is remembered. One that
	// has been out of reach for half of that must give up.
	ForgetSilent = 24 * time.Hour
)

// A producer's name starts with its sort.
const (
	ShardProducer     = 's'
	NamedProducer     = 'n'
	AnonymousProducer = 'p'
)

// ProducerOf returns the name under which a shard sends.
func ProducerOf(shard int) string { return string(ShardProducer) + strconv.Itoa(shard) }
