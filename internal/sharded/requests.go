package sharded

import (
	"time"

	"github.com/granary/granary/internal/ring"
)

// The calls to the registry.
const (
	OpenCall    Method[OpenRequest, OpenReply] = "open"
	DeleteCall  Method[RingName, *Definition]  = "delete"
	ListCall    Method[struct{}, []Definition] = "list"
	ChangeCall  Method[Change, *Definition]    = "change"
	RenewCall   Method[Ticket, bool]           = "renew"
	EnrolCall   Method[Position, Position]     = "enrol"
	AdvanceCall Method[Position, struct{}]     = "advance"
)

// The calls to a shard, beside frames.
const (
	StatusCall Method[StatusRequest, Status]      = "status"
	ReadCall   Method[ReadRequest, ReadReply]     = "read"
	PartCall   Method[string, struct{}]           = "part"
	PullCall   Method[PullRequest, PullReply]     = "pull"
	FaultsCall Method[FaultsRequest, []byte]      = "faults"
	ExportCall Method[ExportRequest, ExportReply] = "export"
	StageCall  Method[StageRequest, struct{}]     = "stage"
)

// A RingName names a ring and, unless ID is empty, no later one of that name.
type RingName struct{ Name, ID string }

// Named names this ring, and no later one.
func (d *Definition) Named() RingName { return RingName{d.Name, d.ID} }

// An OpenRequest makes a ring, finds it, or gives it a new program.
type OpenRequest struct {
	Name   string
	Shards int
	Keeper string
	// Program is left out until a reply asks for it.
	Hash    string
	Program []byte
	// Holder, unless empty, has written a new generation, which is to count from now.
	Holder string
	Hold   uint64
}

// An OpenReply answers an OpenRequest.
type OpenReply struct {
	Definition *Definition
	// SendProgram asks for the request again, with the program. Differs says that the
	// ring's values are laid out otherwise, and nothing has changed.
	SendProgram, Differs bool
	// Changed says that the ring is new, or has a new program or generation.
	Changed bool
}

// A Position is where a named producer resumes.
type Position struct {
	Ring     RingName
	Producer string
	// Incarnation rises each time that the producer opens the ring.
	Incarnation uint64
	// Position is the caller's own, and Counts are the messages that had then been
	// sent to each shard. Checkpoints cover them all.
	Position int64
	Counts   []uint64
}

// A Change asks for one of the things that it can.
type Change struct {
	Ring                  RingName
	Pause, Resume, Pardon bool
	Subscribe             *Subscriber
	// Hold and Cancel are tickets.
	Hold, Cancel string
}

// A Tally is a shard's counts, as they are saved with its head.
type Tally struct {
	// Keys are by ring, at the last checkpoint.
	Keys []int
	// Messages counts what it has taken from producers and from other devices.
	Messages      uint64
	FaultsDropped int64
	Saved         time.Time
}

// A StatusRequest is answered once the shard acts on that Version of the definition.
type StatusRequest struct {
	Version uint64
	// Quiet waits a while for an empty outbox, and Clean for a checkpoint that covers all.
	Quiet, Clean bool
	// Stats asks for the engine's counters.
	Stats bool
}

// Status describes a shard.
type Status struct {
	Node, Device string
	Tally
	// Run names the engine, whose Stats, by ring, all its shards share.
	Run   string
	Stats []ring.Stats
	Clean bool
	// Load and Sent change whenever the outbox gets a message. Outbox counts those that it has.
	Load         string
	Sent, Outbox uint64
}

// A ReadRequest asks for one actor's state.
type ReadRequest struct {
	Version, Signature uint64
	Ring               int
	Key                []byte
	// The read follows After messages of Producer.
	Producer string
	After    uint64
}

// A ReadReply answers a ReadRequest.
type ReadReply struct {
	Found bool
	State []byte
}

// A PullRequest acknowledges publications, and waits a while for more.
type PullRequest struct {
	Ticket string
	// Received counts the publications of a load that the subscriber has.
	Load     string
	Received uint64
}

// A PullReply answers a PullRequest.
type PullReply struct {
	Load  string
	First uint64
	// Publications are each a key and a value.
	Publications [][]byte
}

// A FaultsRequest takes a ring's faults or, with Wait, only waits for there to be one.
type FaultsRequest struct {
	Ring int
	Wait bool
}

// A Hold names the hold under which a call is made.
type Hold struct {
	Holder  string
	Version uint64
}

// An ExportRequest asks for a page of a ring's actors.
type ExportRequest struct {
	Hold
	Ring, Offset int
	// Reading is that of the earlier pages.
	Reading string
}

// An ExportReply answers an ExportRequest.
type ExportReply struct {
	// Reading differs from the request's if the pages start again.
	Reading string
	Actors  []byte
	More    bool
}

// A StageRequest writes a page of the generation that a hold may write.
type StageRequest struct {
	Hold
	// Actors, of a ring, go in the chunk of that number. With Last the shard adds its
	// marks and its head instead.
	Chunk  uint64
	Ring   int
	Actors []byte
	Last   bool
	Bytes  int
}
