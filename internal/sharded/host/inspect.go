package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/messages"
)

func (s *shard) status(ctx context.Context, r sharded.StatusRequest) (st sharded.Status, err error) {
	s.group.Lock()
	state, err := s.await(ctx, r.Version, func(state *state) bool {
		if r.Clean && !state.run.clean() && !state.run.hurry.Swap(true) {
			wait.Wake(s.group.news)
		}
		return !r.Clean || state.run.clean()
	})
	if err == nil {
		st = sharded.Status{Node: s.Node.Name(), Device: s.Device, Tally: state.Tally, Run: state.run.id, Clean: state.run.clean(), Load: state.load}
	}
	s.group.Unlock()
	if err != nil {
		return st, err
	}
	for i := 0; r.Stats && i < len(state.run.shapes); i++ {
		st.Stats = append(st.Stats, state.run.engine.Stats(i))
	}
	ctx, cancel := context.WithTimeout(ctx, sharded.PollWait)
	defer cancel()
	outbox := state.run.outbox
	outbox.Lock()
	_ = outbox.Until(ctx, func() bool { // the caller is told how things stand
		st.Sent, st.Outbox = 0, 0
		for _, q := range state.queues {
			if st.Sent += q.End; len(q.Log) > 0 {
				st.Outbox += q.End - q.Log[0].First
			}
		}
		return !r.Quiet || st.Outbox == 0
	})
	outbox.Unlock()
	s.group.Lock()
	defer s.group.Unlock()
	if s.state != state { // an outbox that has been handed on looks empty
		return st, fault.Moved(errors.New("the shard is leaving its node"))
	}
	return st, nil
}

func (s *shard) read(ctx context.Context, r sharded.ReadRequest) (reply sharded.ReadReply, err error) {
	state, err := s.served(ctx, r.Version)
	if err != nil {
		return reply, err
	}
	run := state.run
	if run.signature != r.Signature {
		return reply, sharded.ErrChanged
	} else if !run.wellFormed(&sharded.Batch{N: 1, Op: layout.OpDelete, Ring: max(r.Ring, 0), Keys: r.Key}, s.number) || r.Ring < 0 {
		return reply, fmt.Errorf("%w: the key is not one of the shard's", messages.ErrBadMessage)
	}
	c := &ring.Call{Ring: r.Ring, Op: layout.OpRead, Replies: make([]byte, run.shapes[r.Ring].State)}
	if run.shapes[r.Ring].MaxKeyLen == 0 {
		c.Numbers = layout.Words(r.Key)
	} else {
		c.Strings = []string{string(r.Key[1:])}
	}
	err = run.inLoop(ctx, func() error {
		if m := state.marks[r.Producer]; run.states[s.number].Load() != state || r.After > 0 && (m == nil || m.count < r.After) {
			return fault.Busy(errors.New("the shard has yet to get the caller's earlier messages"))
		}
		failures, err := run.engine.Do(run.life, c)
		reply = sharded.ReadReply{Found: failures == nil, State: c.Replies}
		return retryable(err)
	})
	return reply, err
}

// part hears that a producer has closed. Its mark stays a little, for any frame that is late.
func (s *shard) part(ctx context.Context, producer string) (_ struct{}, err error) {
	state, err := s.served(ctx, 0)
	if err == nil {
		err = state.run.inLoop(ctx, func() error {
			if m := state.marks[producer]; m != nil && m.expires != 0 {
				m.expires, m.answers, m.changed = time.Now().Add(forgetClosed).Unix(), nil, true
			}
			return nil
		})
	}
	return struct{}{}, err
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
		if s.group.Lock(); s.state != nil {
			r := s.state.run
			if shares[r] == nil {
				shares[r] = &Share{Name: r.definition.Name, Device: s.Device}
			}
			if shares[r].Shards++; !r.clean() {
				shares[r].CheckpointAgeSeconds = time.Since(r.uncoveredSince).Seconds()
			}
		}
		s.group.Unlock()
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
