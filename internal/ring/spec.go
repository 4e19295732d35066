package ring

import (
	"slices"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/ring/linked"
	"github.com/granary/granary/internal/ring/timeline"
)

// Limits and defaults.
const (
	MaxKeys      = 1 << 28
	MaxQueueSize = 1 << 20
	MaxSpillSize = 1 << 28
	MaxLanes     = 1 << 16
	MaxRoundSize = 1 << 24
	MaxExpiry    = 10 * 365 * 24 * time.Hour
	// maxQueued bounds the lanes' queues together, so that a node's number is 32 bits.
	maxQueued    = 1 << 28
	maxProducers = 1 << 16

	firstTableBytes = 16 << 10
	defaultBudget   = 1 << 24
	defaultKeys     = 1 << 24
	defaultQueue    = 4096
	defaultSpill    = 1 << 20
	defaultRound    = 1 << 18
	defaultParking  = time.Millisecond
	// The defaults shrink until a table, the queues, the spill area and a round stay under these.
	defaultTableBytes = 4 << 30
	defaultQueueBytes = 16 << 20
	defaultSpillBytes = 64 << 20
	defaultRoundBytes = 32 << 20
	// A resident kernel gives its host up after so many looks at the line. Either is about a second: a
	// read across the bus takes 2 µs, and a core pauses for some tens of nanoseconds, or less.
	busPatience, corePatience = 1 << 19, 1 << 25
)

// A Spec describes one ring. A zero number stands for its default.
type Spec struct {
	Code *compiler.Ring
	// Linked is the Go function, or nil if the program does not have it.
	Linked linked.Handler
	// Variables are those of this program that Code was compiled from.
	Variables program.Variables
	// MaxKeyLen is 0 when keys are numbers.
	MaxKeyLen            int
	InitialKeys, MaxKeys int
	IdleExpiry           time.Duration
	Buffers              map[string]pool.Region
	// Refuse makes a sender fail at a full queue, where it would wait.
	Refuse bool
	// Clock is shared by rings that are opened together: each field is the largest that any sets.
	Clock      timeline.Clock
	AsTheyCome bool
	// Timers is how many slots an earlier handler had. They stay while there is a handler for timers.
	Timers int
	Sizes
}

// Sizes are what rings that are opened together share. Each is the largest that
// any of them asks for.
type Sizes struct {
	Lanes, QueueSize, SpillSize, RoundSize int
	StepBudget                             int64
	ParkAfter                              time.Duration
}

// Cost is the memory of rings that are opened together, in bytes.
type Cost struct {
	// Queues is all that does not depend on the number of keys.
	Queues int64
	// Table is the size at the start, and MaxTable that at the limit of keys.
	Table, MaxTable int64
}

// DefaultKeys is MaxKeys when that is 0.
func (s *Spec) DefaultKeys() int {
	return max(s.InitialKeys, min(defaultKeys, defaultTableBytes/4*3/s.Shape().SlotBytes))
}

// VariablesOf returns those of all the rings, since a message to one may reach any.
func VariablesOf(specs ...Spec) (all program.Variables) {
	for _, s := range specs {
		all = append(all, s.Variables...)
	}
	return all
}

// Timed reports whether any of some rings has to do with time.
func Timed(specs []Spec) bool {
	return slices.ContainsFunc(specs, func(s Spec) bool { return s.Code.Timed || s.Clock.Event })
}

// TickOf returns the tick of a time, for tables that count theirs from 1970.
func TickOf(t time.Time) int64 { return t.UnixNano() / int64(Tick) }

// Check refuses specs that no device could open.
func Check(specs []Spec) error {
	_, err := newPlan(gpu.RingTraits{Workers: 1}, specs)
	return err
}
