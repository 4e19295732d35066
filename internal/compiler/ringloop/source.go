// Package ringloop is the kernel of rings, written once in the Go that kernels use. It is never run as Go:
// package lower translates it, with the handlers spliced in, into one program that every dialect prints.
//
// It is trusted. It has no checks and no polls, and may call the intrinsics, which no user's code can.
// A branch on a field of sizes is settled during the translation, and costs nothing.
//
// Package layout says who writes each word. Package linked is the same for device go, and must change with this.
package ringloop

import (
	"embed"
	"math/bits"

	"github.com/granary/granary/internal/ring/layout"
)

// Source is this package's.
//
//go:embed *.go
var Source embed.FS

// Run is one worker's part of a launch.
func Run(worker uint32, task layout.Task) {
	if sizes.Passes {
		runPass(worker)
	} else {
		runLanes(worker, task)
	}
}

// A Target says what a dialect offers the kernel. The zero value asks for no operation that kernels lack.
type Target struct {
	// Line keeps layout.TaskWatch, if the shape has a line.
	Line bool
	// Addresses keeps a pointer in one value, with ir.Offset. C compilers make slower code of a region and an offset.
	Addresses bool
	// Warp has a whole group watch the line, and keep what it reads in shared memory.
	Warp bool
	// Hints keeps ir.Rarely and ir.Pause.
	Hints bool
	// Ahead is how many messages ahead to prefetch an actor: a power of two up to maxAhead, or 0.
	Ahead uint32
}

const maxAhead = 16

// Sizes is a layout.Shape and a Target, as the kernel sees them.
type Sizes struct {
	Target
	Rings                         uint32
	Outgoing, Mail, Passes, Timed bool

	PayloadAt, RecordBytes, ReplyBytes, NodeBytes, EventBytes int
	ScratchBytes, PositionsBytes, FailureBytes                int
	AskWords, AnswerWords, AnswerAt                           int
}

// RingSizes is a layout.Ring, as the kernel sees it.
type RingSizes struct {
	MaxKeyLen, KeyWords, StateWords, Message, Reply, Timers, SlotBytes int
	// UndoShift makes 64 blocks, of at least a word, cover the state.
	UndoShift int
}

// Measure returns the values of sizes and of sizesOf.
func Measure(t Target, s *layout.Shape) (all Sizes, rings []RingSizes) {
	t.Line = t.Line && s.HasLine()
	for _, r := range s.Rings {
		undoShift := 3 + bits.Len(uint(max(r.StateWords, 1)-1)/64)
		rings = append(rings, RingSizes{r.MaxKeyLen, r.KeyWords, r.StateWords, r.Message, r.Reply, r.Timers, r.SlotBytes, undoShift})
	}
	return Sizes{
		Target: t, Rings: uint32(len(s.Rings)), Outgoing: s.Outgoing, Mail: s.Mail, Passes: s.Passes, Timed: s.Timed,
		PayloadAt: s.PayloadAt, RecordBytes: s.RecordBytes, ReplyBytes: s.ReplyBytes, NodeBytes: s.NodeBytes, EventBytes: s.EventBytes,
		ScratchBytes: s.ScratchBytes, PositionsBytes: s.PositionsBytes(), FailureBytes: s.FailureBytes(),
		AskWords: s.AskWords(), AnswerWords: s.AnswerWords(), AnswerAt: s.AnswerAt(),
	}, rings
}
