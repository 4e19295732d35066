package sharded

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

// Limits and defaults.
const (
	// MaxShards keeps the heads of all shards within one write.
	MaxShards, defaultShards = 1024, 32
	// MaxBufferBytes bounds a ring's buffers, which travel with its definition.
	MaxBufferBytes = 32 << 20

	defaultEvery, maxEvery   = time.Second, time.Hour
	defaultReplay, minReplay = 256 << 20, 4 << 10
	maxName                  = 255
	maxSequence              = 1 << 62
	// maxStep and maxStepBytes bound what is taken of a batch at a time, and so a
	// parcel. A frame takes no more parcels once it has that much.
	maxStep, maxStepBytes = 1 << 16, 1 << 20

	// registryKind has one shard. The kind of a ring's shards is its name and id after ringPrefix.
	registryKind, ringPrefix = "(rings)", "(ring) "
)

var (
	validName     = regexp.MustCompile(`^[\pL\pN_./-]+$`)
	registryShard = store.ShardID{Kind: registryKind, Name: "0"}
)

func checkName(what, name string) error {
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
	Subscriptions []subscription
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

func (f Form) shape() *layout.Ring {
	return &layout.NewShape([]layout.Ring{{MaxKeyLen: f.MaxKeyLen, State: f.StateBytes}}, -1).Rings[0]
}

type subscription struct {
	Ticket string
	Ring   int
	Output string
	Size   int
}

// signature changes with any layout.
func (p *Plan) signature() uint64 {
	sum := xxhash.New()
	for _, f := range p.Forms {
		fmt.Fprintln(sum, f.State, f.Message, f.Reply, f.MaxKeyLen)
	}
	return sum.Sum64()
}

func (d *Definition) kind() string { return ringPrefix + d.Name + " " + d.ID }

func (d *Definition) shard(n int) store.ShardID {
	return store.ShardID{Kind: d.kind(), Name: strconv.Itoa(n)}
}

func (d *Definition) subscribed(ticket string) bool {
	return slices.ContainsFunc(d.Subscriptions, func(s subscription) bool { return s.Ticket == ticket })
}

func (d *Definition) tickets() (all []string) {
	for _, s := range d.Subscriptions {
		all = append(all, s.Ticket)
	}
	return slices.DeleteFunc(append(all, d.Holder, d.Keeper), func(t string) bool { return t == "" })
}

// nameIn returns the name of the ring whose shards have a kind.
func nameIn(kind string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(kind, ringPrefix), " ")
	return name
}

func errGone(name string) error {
	return fmt.Errorf("%w: ring %q has been deleted", ring.ErrClosed, name)
}

func definitionID(name string) store.RecordID { return store.RecordID{Class: store.Ring, Name: name} }

// readDefinition returns nil if there is no ring of that name.
func readDefinition(ctx context.Context, s store.Store, name string) (*Definition, error) {
	record, found, err := s.Get(ctx, registryKind, definitionID(name))
	if !found {
		return nil, err
	}
	d := new(Definition)
	return d, unsealJSON(record, d)
}

// A program is all that a node needs to run a ring.
type program struct {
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

func hashOf(program []byte) string {
	sum := sha256.Sum256(program)
	return hex.EncodeToString(sum[:])
}

// compile checks an encoded program, trusting nothing about it.
func compile(ctx context.Context, catalogue *code.Catalogue, encoded []byte) (p program, entries []*code.Entry, specs []ring.Spec, err error) {
	if err := json.Unmarshal(encoded, &p); err != nil || len(p.Members) > layout.MaxRings || p.Every <= 0 || p.Every > maxEvery {
		return p, nil, nil, fmt.Errorf("%w: the ring's program is malformed", messages.ErrBadMessage)
	}
	for _, m := range p.Members {
		entry, err := catalogue.Add(ctx, m.Source)
		if err != nil {
			return p, nil, nil, err
		} else if entry.Ring == nil {
			return p, nil, nil, fmt.Errorf("%w: %s is not a ring", ring.ErrOptions, entry.Name)
		}
		s := ring.Spec{
			Code: entry.Ring, Linked: entry.Handler(), MaxKeyLen: m.MaxKeyLen, InitialKeys: m.InitialKeys, MaxKeys: m.MaxKeys,
			IdleExpiry: m.IdleExpiry, Sizes: m.Sizes, Buffers: map[string]pool.Region{},
		}
		for name, b := range m.Buffers {
			if b.Len < 0 || b.Len > MaxBufferBytes {
				return p, nil, nil, fmt.Errorf("%w: buffer %q has %d elements", messages.ErrBadMessage, name, b.Len)
			}
			s.Buffers[name] = pool.Region{Host: b.Bytes, Len: b.Len, Bytes: len(b.Bytes)}
		}
		entries, specs = append(entries, entry), append(specs, s)
	}
	return p, entries, specs, ring.Check(specs)
}

func planOf(p *program, encoded []byte, specs []ring.Spec) Plan {
	plan := Plan{Program: hashOf(encoded), Chunks: chunksIn(len(encoded)), Needs: p.Needs, Labels: p.Labels, Device: p.Device}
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

func programID(name, hash string, chunk int) store.RecordID {
	return store.RecordID{Key: "program " + name, Class: store.Ring, Name: fmt.Sprintf("%s %04d", hash, chunk)}
}

func readProgram(ctx context.Context, s store.Store, d *Definition) (encoded []byte, err error) {
	records, err := s.List(ctx, registryKind, programID(d.Name, d.Program, 0), d.Chunks)
	for i := 0; i < len(records) && err == nil; i++ {
		var body []byte
		body, err = unseal(records[i])
		encoded = append(encoded, body...)
	}
	if err == nil && hashOf(encoded) != d.Program {
		err = fmt.Errorf("%w: the store lacks the program of ring %q", messages.ErrBadState, d.Name)
	}
	return encoded, err
}
