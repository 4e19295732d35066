package layout

const (
	// RoundPlaces is a power of two, and no less than the rounds that may be in flight.
	RoundPlaces = 4
	// MaxPatches are applied by one launch.
	MaxPatches = 1 << 18
	// LetterReport is how many bytes of a Report a letter has: all but its totals.
	LetterReport = 64
	// maxLineBytes bounds a message, or a reply, that goes by the line.
	maxLineBytes = 512
)

// A Round is a large batch, which bypasses the queues. Each lane runs its share after the
// inputs that were queued before the round was admitted, and before later ones.
type Round struct {
	Op, Ring uint32
	// Failed is the round's counter in the Tally, as the round finds it.
	Failed, _ uint32
	// These are offsets of arrays. Keys, Messages and Replies are dense, and in the sender's
	// order. Order has the indexes of the messages, by lane and then as they were. Starts has
	// each lane's first place in that, and then the end. Failures are like events, each with
	// its message's index for a Hash.
	Keys, Messages, Replies, Order, Starts, Failures uint64
}

// A Patch sets one 64-bit word of the device's queues.
type Patch struct{ Word, Value uint64 }

// A Tally sums what all lanes have done. The host reads it after each launch, with the letters
// that follow it. Its counts wrap.
//
// A lane writes a letter if it has anything for the host. That has the lane's number in 64 bits,
// the start of its Report, the reply to each input that it has finished and that has one, and
// its new events.
type Tally struct {
	// Posted counts the 64-bit words of letters.
	Posted, Moves, Sent, Received uint32
	// By a round's place, Finished counts the lanes that are through, and Failed the failures.
	Finished, Failed       [RoundPlaces]uint32
	Keys, Messages, Faults [MaxRings]uint32
}

// The line is mapped memory by which a lone message reaches TaskWatch with one read across the
// bus, and its reply comes back with one write. No fence orders its 64-bit words. Instead each
// has 32 bits of data under a tag, which counts the messages, and a reader waits until all agree.
//
// It has a Record and an Ask; then a word that is not 0 when the kernel must return; and, at
// Shape.AnswerAt, a Reply and an Answer.

// An Ask follows a record on the line.
type Ask struct{ Lane, Now uint32 }

// An Answer follows a reply on the line. It says how the lane's Report has changed.
type Answer struct {
	NextExpiry uint32
	// Ran is 0 if the message must go by mail. Sent is 1 if it left other work behind.
	Ran, Sent uint8
	// Handled is 1 if it reached the handler.
	Handled uint8
	Keys    int8
}

// HasLine reports whether the kernel knows TaskWatch.
func (s *Shape) HasLine() bool { return s.Mail && max(s.RecordBytes, s.ReplyBytes) <= maxLineBytes }

// AskWords is the length of a message on the line, and AnswerWords that of a reply.
func (s *Shape) AskWords() int { return (s.RecordBytes + SizeOf[Ask]()) / 4 }

// AnswerWords is described with AskWords.
func (s *Shape) AnswerWords() int { return (s.ReplyBytes + SizeOf[Answer]()) / 4 }

// AnswerAt keeps the two writers' words in different pairs of cache lines.
func (s *Shape) AnswerAt() int { return RoundUp(s.AskWords()+1, 2*Line/8) }

// FailureBytes is the size of one of a round's failures.
func (s *Shape) FailureBytes() int { return s.PayloadAt + failureBytes }

// HasReply reports whether an input's sender waits for its outcome.
func HasReply(op Op) bool { return op != OpTell && op != OpBroadcast }
