package sharded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/messages"
)

const (
	statusCall method[statusRequest, status]  = "status"
	readCall   method[readRequest, readReply] = "read"
	partCall   method[string, struct{}]       = "part"
)

type statusRequest struct {
	Version uint64
	// Quiet waits a while for an empty outbox, and Clean for a checkpoint that covers all.
	Quiet, Clean bool
	// Stats asks for the engine's counters.
	Stats bool
}

type status struct {
	Node, Device string
	tally
	// Run names the engine, whose Stats, by ring, all its shards share.
	Run   string
	Stats []ring.Stats
	Clean bool
	// Load and Sent change whenever the outbox gets a message. Outbox counts those that it has.
	Load         string
	Sent, Outbox uint64
}

func (s *shard) status(ctx context.Context, r statusRequest) (st status, err error) {
	s.cell.Lock()
	state, err := s.await(ctx, r.Version, func(state *state) bool {
		if r.Clean && !state.run.clean() && !state.run.hurry.Swap(true) {
			wake(s.cell.news)
		}
		return !r.Clean || state.run.clean()
	})
	if err == nil {
		st = status{Node: s.Node.Name(), Device: s.Device, tally: state.tally, Run: state.run.id, Clean: state.run.clean(), Load: state.load}
	}
	s.cell.Unlock()
	if err != nil {
		return st, err
	}
	for i := 0; r.Stats && i < len(state.run.shapes); i++ {
		st.Stats = append(st.Stats, state.run.engine.Stats(i))
	}
	ctx, cancel := context.WithTimeout(ctx, pollWait)
	defer cancel()
	outbox := state.run.outbox
	outbox.Lock()
	_ = outbox.until(ctx, func() bool { // the caller is told how things stand
		st.Sent, st.Outbox = 0, 0
		for _, q := range state.queues {
			if st.Sent += q.end; len(q.log) > 0 {
				st.Outbox += q.end - q.log[0].first
			}
		}
		return !r.Quiet || st.Outbox == 0
	})
	outbox.Unlock()
	s.cell.Lock()
	defer s.cell.Unlock()
	if s.state != state { // an outbox that has been handed on looks empty
		return st, fault.Moved(errors.New("the shard is leaving its node"))
	}
	return st, nil
}

// quiet returns after a moment at which every outbox was empty and, with clean,
// checkpoints covered everything. Two rounds that agree show that there was one
// between them. A message leaves an outbox only once its receiver's checkpoint has
// all that came of it, so nothing that a checkpoint covered before is then in flight.
func quiet(ctx context.Context, r *route.Router, d *Definition, clean bool) error {
	for last := []status(nil); ; {
		now, err := statusCall.everyShard(ctx, r, d, statusRequest{Version: d.Version, Quiet: true, Clean: clean})
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(now, func(s status) bool { return s.Outbox > 0 || clean && !s.Clean }):
			last = nil
		case slices.EqualFunc(last, now, func(a, b status) bool { return a.Load == b.Load && a.Sent == b.Sent }):
			return nil
		default:
			last = now
		}
	}
}

type readRequest struct {
	Version, Signature uint64
	Ring               int
	Key                []byte
	// The read follows After messages of Producer.
	Producer string
	After    uint64
}

type readReply struct {
	Found bool
	State []byte
}

func (s *shard) read(ctx context.Context, r readRequest) (reply readReply, err error) {
	state, err := s.served(ctx, r.Version)
	if err != nil {
		return reply, err
	}
	run := state.run
	if run.signature != r.Signature {
		return reply, errChanged
	} else if !run.wellFormed(&parcel{n: 1, op: layout.OpDelete, ring: max(r.Ring, 0), keys: r.Key}, s.number) || r.Ring < 0 {
		return reply, fmt.Errorf("%w: the key is not one of the shard's", messages.ErrBadMessage)
	}
	c := &ring.Call{Ring: r.Ring, Op: layout.OpRead, Replies: make([]byte, run.shapes[r.Ring].State)}
	if run.shapes[r.Ring].MaxKeyLen == 0 {
		c.Numbers = layout.Words(r.Key)
	} else {
		c.Strings = []string{string(r.Key[1:])}
	}
	err = run.errand(ctx, func() error {
		if m := state.marks[r.Producer]; run.states[s.number].Load() != state || r.After > 0 && (m == nil || m.count < r.After) {
			return fault.Busy(errors.New("the shard has yet to get the caller's earlier messages"))
		}
		failures, err := run.engine.Do(run.life, c)
		reply = readReply{failures == nil, c.Replies}
		return passing(err)
	})
	return reply, err
}

// part hears that a producer has closed. Its mark stays a little, for any frame that is late.
func (s *shard) part(ctx context.Context, producer string) (_ struct{}, err error) {
	state, err := s.served(ctx, 0)
	if err == nil {
		err = state.run.errand(ctx, func() error {
			if m := state.marks[producer]; m != nil && m.expires != 0 {
				m.expires, m.answers, m.changed = time.Now().Add(forgetClosed).Unix(), nil, true
			}
			return nil
		})
	}
	return struct{}{}, err
}

// A Report describes a ring.
type Report struct {
	Name string `json:"name"`
	// Handlers are those of the rings that were opened together.
	Handlers []string      `json:"handlers"`
	Paused   bool          `json:"paused"`
	Shards   []ShardReport `json:"shards"`
}

// A ShardReport describes one shard.
type ShardReport struct {
	Node   string `json:"node"`
	Device string `json:"device"`
	// Keys counts its actors at the last checkpoint.
	Keys int `json:"keys"`
	// Messages counts all that it has taken from producers and from other devices,
	// and Outbox those that it keeps for other devices.
	Messages uint64 `json:"messages"`
	Outbox   uint64 `json:"outbox"`
	// Checkpoint is when its last was cut, or zero. Covered is set if its device has run nothing since.
	Checkpoint time.Time `json:"checkpoint,omitzero"`
	Covered    bool      `json:"covered"`
	// Error, in place of the rest, says why it did not answer.
	Error string `json:"error,omitempty"`
}

// reportWait is how long a shard has to report.
const reportWait = 5 * time.Second

// List describes a cluster's rings, in order of name. It has shards placed that have no owner.
func List(ctx context.Context, r *route.Router) ([]Report, error) {
	all, err := listCall.registry(ctx, r, struct{}{})
	if err != nil {
		return nil, fmt.Errorf("listing rings: %w", err)
	}
	reports := make([]Report, len(all))
	for i := range all {
		d := &all[i]
		reports[i] = Report{Name: d.Name, Paused: d.Paused, Shards: make([]ShardReport, d.Shards)}
		for _, f := range d.Forms {
			reports[i].Handlers = append(reports[i].Handlers, f.Handler)
		}
		visit(ctx, d, reportWait, func(ctx context.Context, shard int) {
			st, err := statusCall.shard(ctx, r, d, shard, statusRequest{})
			if reports[i].Shards[shard] = st.report(); err != nil {
				reports[i].Shards[shard] = ShardReport{Error: err.Error()}
			}
		})
	}
	return reports, ctx.Err()
}

func (st status) report() ShardReport {
	r := ShardReport{Node: st.Node, Device: st.Device, Messages: st.Messages, Outbox: st.Outbox, Checkpoint: st.Saved, Covered: st.Clean}
	for _, n := range st.Keys {
		r.Keys += n
	}
	return r
}

// A Share is the part of a ring that is on one device. Package status documents it.
type Share struct {
	Name, Device                          string
	Shards                                int
	Keys, Queued, Messages, Faults, Bytes int64
	CheckpointAgeSeconds                  float64
}

// Shares describes what this node is serving, without a call or the store.
func (h *Host) Shares() (all []Share) {
	shares := map[*run]*Share{}
	h.mu.Lock()
	for _, s := range h.shards {
		if s.cell.Lock(); s.state != nil {
			r := s.state.run
			if shares[r] == nil {
				shares[r] = &Share{Name: r.definition.Name, Device: s.Device}
			}
			if shares[r].Shards++; !r.clean() {
				shares[r].CheckpointAgeSeconds = time.Since(r.uncoveredSince).Seconds()
			}
		}
		s.cell.Unlock()
	}
	h.mu.Unlock()
	for r, share := range shares {
		for i := range r.shapes {
			s := r.engine.Stats(i)
			share.Keys, share.Messages, share.Faults = share.Keys+s.Keys, share.Messages+s.Messages, share.Faults+s.Faults
			share.Queued, share.Bytes = s.Queued, s.Bytes
		}
		all = append(all, *share)
	}
	return all
}
