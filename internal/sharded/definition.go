package sharded

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// Limits and defaults.
const (
	// MaxShards keeps the heads of all shards within one write.
	MaxShards     = 1024
	DefaultShards = 32
	// MaxBufferBytes bounds a ring's buffers, which travel with its definition.
	MaxBufferBytes = 32 << 20

	// MaxEvery is the longest time between checkpoints.
	MaxEvery, defaultEvery   = time.Hour, time.Second
	defaultReplay, minReplay = 256 << 20, 4 << 10
	maxName                  = 255
	maxSequence              = 1 << 62
	// MaxStepBytes and maxStep bound what is taken of a call at a time, and so a
	// batch. A frame takes no more batches once it has that much.
	MaxStepBytes, maxStep = 1 << 20, 1 << 16

	// RefreshEvery is how often a node reads a ring's definition unasked.
	RefreshEvery = time.Second
	// RetryAfter is the pause after trouble with the store.
	RetryAfter = 100 * time.Millisecond
	// ForgetSilent is how long a silent producer with no name is remembered. One that
	// has been out of reach for half of that gives up.
	ForgetSilent = 24 * time.Hour
	// ChunkBytes bounds the body of a stored record.
	ChunkBytes = 1 << 20

	// RegistryKind has one shard. The kind of a ring's shards is its name and id after RingPrefix.
	RegistryKind = "(rings)"
	RingPrefix   = "(ring) "
)

var (
	validName = regexp.MustCompile(`^[\pL\pN_./-]+$`)
	// RegistryShard is the shard of the registry.
	RegistryShard = naming.ShardID{Kind: RegistryKind, Name: "0"}
)

// CheckName checks the name of a ring or of a producer.
func CheckName(what, name string) error {
	if len(name) > maxName || !validName.MatchString(name) {
		return fmt.Errorf(`%w: %s %.300q: a name has 1 to %d bytes of letters, digits and "_./-"`, ring.ErrOptions, what, name, maxName)
	}
	return nil
}

// A Definition is what the store says of a ring. It is never changed once shared.
type Definition struct {
	// ID tells the ring from others that have had its name.
	Name, ID string
	// Version rises with each change.
	Version uint64
	Shards  int
	Plan
	// Generation names the checkpoints that count. A restore or a migration writes
	// a new one beside the old, and takes effect by changing this.
	Generation uint64
	// Pardon is the version before which devices' refusals do not count.
	Pardon uint64

	Paused, Deleted bool
	// Hold pauses the ring for as long as its ticket is renewed. It is the version
	// that took it, and the generation that its holder may write.
	Hold          uint64
	Holder        string
	Subscriptions []Subscriber
	// Keeper, unless empty, is a ticket without which the ring is deleted.
	Keeper string
}

// A Plan is the part of a definition that its program decides.
type Plan struct {
	// Program is the hash of the ring's program, which is stored apart, in Chunks.
	Program string
	Chunks  int
	Forms   []Form
	// Sends is set if a handler sends to other actors, or an earlier one did.
	Sends  bool
	Needs  gpu.Feature
	Labels map[string]string
	// Device, unless empty, is the id or the back end of the only devices that will do.
	Device string
}

// A Form is how one of the rings that are opened together lays its values out.
type Form struct {
	Handler               string
	State, Message, Reply string
	MaxKeyLen, StateBytes int
}

// Shape returns the layout of the keys and states.
func (f Form) Shape() *layout.Ring {
	return &layout.NewShape([]layout.Ring{{MaxKeyLen: f.MaxKeyLen, State: f.StateBytes}}, -1).Rings[0]
}

// A Subscriber listens to one output, for as long as it renews its ticket.
type Subscriber struct {
	Ticket string
	Ring   int
	Output string
	Size   int
}

// Signature changes with any layout.
func (p *Plan) Signature() uint64 {
	sum := xxhash.New()
	for _, f := range p.Forms {
		fmt.Fprintln(sum, f.State, f.Message, f.Reply, f.MaxKeyLen)
	}
	return sum.Sum64()
}

// Kind is that under which the ring's shards are placed and stored.
func (d *Definition) Kind() string { return RingPrefix + d.Name + " " + d.ID }

func (d *Definition) shard(n int) naming.ShardID {
	return naming.ShardID{Kind: d.Kind(), Name: strconv.Itoa(n)}
}

// Subscribed reports whether a ticket is a subscriber's.
func (d *Definition) Subscribed(ticket string) bool {
	return slices.ContainsFunc(d.Subscriptions, func(s Subscriber) bool { return s.Ticket == ticket })
}

// Tickets returns all those that the ring depends on.
func (d *Definition) Tickets() (all []string) {
	for _, s := range d.Subscriptions {
		all = append(all, s.Ticket)
	}
	return slices.DeleteFunc(append(all, d.Holder, d.Keeper), func(t string) bool { return t == "" })
}

// NameIn returns the name of the ring whose shards have a kind.
func NameIn(kind string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(kind, RingPrefix), " ")
	return name
}

// ErrGone is the error of using a ring that has been deleted.
func ErrGone(name string) error {
	return fmt.Errorf("%w: ring %q has been deleted", ring.ErrClosed, name)
}

// A Program is all that a node needs to run a ring.
type Program struct {
	Members []member
	Every   time.Duration
	Needs   gpu.Feature
	Labels  map[string]string
	Device  string
}

type member struct {
	Source                          []byte
	MaxKeyLen, InitialKeys, MaxKeys int
	IdleExpiry                      time.Duration
	Sizes                           ring.Sizes
	Buffers                         map[string]buffer
}

type buffer struct {
	Len   int
	Bytes []byte
}

// HashOf returns the name of an encoded program.
func HashOf(program []byte) string {
	sum := sha256.Sum256(program)
	return hex.EncodeToString(sum[:])
}

// PlanOf returns the plan of a program that has been compiled to specs.
func PlanOf(p *Program, encoded []byte, specs []ring.Spec) Plan {
	plan := Plan{Program: HashOf(encoded), Chunks: (len(encoded) + ChunkBytes - 1) / ChunkBytes, Needs: p.Needs, Labels: p.Labels, Device: p.Device}
	for _, s := range specs {
		f := Form{Handler: s.Code.Name, MaxKeyLen: s.MaxKeyLen, StateBytes: s.Shape().State}
		f.State, f.Message, f.Reply = s.Layouts()
		plan.Sends = plan.Sends || slices.ContainsFunc(s.Code.Handles, func(h ir.Handle) bool { return h.Kind == ir.Target })
		if plan.Forms = append(plan.Forms, f); s.Code.Float64() {
			plan.Needs |= gpu.Float64
		}
	}
	return plan
}

// ErrChanged refuses a producer whose types are not those of the ring's handler.
var ErrChanged = fmt.Errorf("%w: it now has a handler with another state, message or reply; open it again with that one", ring.ErrClosed)

// ShardOfNumber returns a key's shard. It is part of the stored format.
func ShardOfNumber(key uint64, shards uint32) int {
	return int(layout.Scale(uint32(layout.Mix(0, key)>>32), shards))
}

// ShardOfString is ShardOfNumber for a string.
func ShardOfString(shape *layout.Ring, s string, shards uint32) int {
	var key ring.Key
	layout.PutString(key[:len(s)/8+1], s)
	return int(shape.Shard(key[:], shards))
}
