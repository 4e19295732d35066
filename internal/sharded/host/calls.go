package host

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/rounds"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/protocol"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/internal/sharded/serve"
	"github.com/granary/granary/messages"
)

const (
	// pullBytes is about the most that a shard gives a subscriber at once.
	pullBytes = 128 << 10
	// maxCompactions bounds those that a shard remembers.
	maxCompactions = 64

	frozenReason = "a snapshot, a restore, a migration or a resharding of the ring is under way"
)

var methods = serve.Methods[*shard]{}

func init() {
	serve.Handle(methods, sharded.StatusCall, (*shard).status)
	serve.Handle(methods, sharded.JoinCall, (*shard).join)
	serve.Handle(methods, sharded.PresentCall, (*shard).notePresent)
	serve.Handle(methods, sharded.ReadCall, (*shard).read)
	serve.Handle(methods, sharded.ListenCall, (*shard).listen)
	serve.Handle(methods, sharded.UnfinishedCall, (*shard).unfinished)
	serve.Handle(methods, sharded.PullCall, (*shard).pull)
	serve.Handle(methods, sharded.FaultsCall, (*shard).takeFaults)
	serve.Handle(methods, sharded.ExportCall, (*shard).export)
	serve.Handle(methods, sharded.StageCall, (*shard).stage)
}

var (
	errFrozen = fault.Busy(errors.New(frozenReason))
	errAsked  = fmt.Errorf("%w: the call is for a ring, a key or a producer that the shard cannot have", messages.ErrBadMessage)
)

// thawed is with, for a step that a hold which stops everything must keep out.
func (s *shard) thawed(ctx context.Context, step func(*state) error) error {
	return s.with(ctx, 0, func(s *state) error {
		if s.run.frozen() {
			return errFrozen
		}
		return step(s)
	})
}

func (s *shard) status(ctx context.Context, r *schema.StatusRequest) (st *schema.Status, err error) {
	var preparing *wait.Future[*program]
	err = s.with(ctx, r.Revision, func(s *state) error {
		st = &schema.Status{Node: s.Node.Name(), Device: s.Device, Run: s.run.log.ID, Load: s.load, Sent: s.ledger.Sent, Outbox: s.ledger.Queued, Counters: s.counters()}
		if p := s.run.definition.Hold.GetProgram(); r.Prepared && p == nil {
			return sharded.ErrHoldLost
		} else if r.Prepared {
			preparing = s.run.program(p)
		}
		if r.Quiet && s.program.rules.Event && s.ledger.Line().Owes(s.program.rules) {
			st.Outbox++
		}
		switch {
		case r.Compact != "" && !s.compact(r.Compact):
			return fault.Busy(errors.New("the shard is writing a checkpoint"))
		case r.Quiet && st.Outbox > 0:
			return errNotYet
		}
		return nil
	})
	if err != nil || preparing == nil {
		return st, err
	}
	_, err = preparing.Wait(ctx)
	if d, ok := errors.AsType[declined](err); ok && d.term == unfitFor {
		st.Unfit = d.Error()
	} else if err != nil {
		return nil, fmt.Errorf("device %s of node %s cannot load the new program: %w", s.Device, s.Node.Name(), serve.NotFinal(err))
	}
	return st, nil
}

// compact asks for a compaction, unless that has been done under the same name, and reports whether it is over.
func (s *state) compact(name string) bool {
	if s.asked[name] == 0 {
		if s.asked == nil || len(s.asked) >= maxCompactions {
			s.asked = map[string]int{}
		}
		s.compactions, s.asked[name], s.due = s.compactions+1, s.compactions+1, true
		wait.Wake(s.run.due)
	}
	return s.compacted >= s.asked[name]
}

// join takes a section with no batches, and returns its producer's marks.
func (s *shard) join(ctx context.Context, section *schema.Section) (marks *schema.Marks, err error) {
	if !soundProducer(section.Producer) || section.Covered >= maxCount {
		return nil, errAsked
	}
	err = s.thawed(ctx, func(s *state) error {
		round := s.ledger.Begin(s.advance(schema.TickOf(time.Now())), nil)
		switch receipt := round.Offer(section, true, nil); {
		case receipt.Verdict == schema.Receipt_REFUSED:
			return fmt.Errorf("%w: %s", ring.ErrClosed, receipt.Reason)
		case receipt.Verdict == schema.Receipt_LATER:
			return fault.Busy(errors.New(receipt.Reason))
		case !round.Empty():
			entry := round.End(new(schema.Outcome))
			entry.Outcome = new(schema.Outcome)
			if err := s.encode(entry, 0); err != nil {
				s.run.end(err)
				return serve.Retryable(err)
			}
			s.append()
		}
		marks = &schema.Marks{All: s.ledger.Marks(section.Producer)}
		return nil
	})
	return marks, err
}

func (s *shard) read(ctx context.Context, r *schema.ReadRequest) (reply *schema.ReadReply, err error) {
	err = s.with(ctx, r.Revision, func(s *state) (err error) {
		switch d := s.run.definition; {
		case r.Holder != "" && d.Hold.GetTicket() != r.Holder:
			return sharded.ErrHoldLost
		case r.Holder == "" && s.run.frozen(): // the next generation may be serving already
			return errFrozen
		case int(r.Ring) >= len(s.tables) || r.Cursor >= rounds.End:
			return errAsked
		case r.Layout != s.program.rings[r.Ring].layouts[layout.OpRead]:
			return fmt.Errorf("%w: %w", ring.ErrClosed, sharded.ErrChanged)
		}
		t := s.tables[r.Ring]
		// An actor that is seen to have expired must stay so on a node whose clock is behind.
		if s.advance(schema.TickOf(time.Now())) > s.ledger.Tick && t.Due() {
			err = s.record(nil)
		}
		reply = &schema.ReadReply{Actors: &schema.Actors{Ring: r.Ring, Taken: s.tick}}
		if n, fit := t.Shape.CountKeys(r.Key); err == nil && r.Scan {
			reply.Actors.Slots, reply.Cursor, err = t.Page(r.Cursor, sharded.PageBytes/2)
			reply.More = reply.Cursor < rounds.End
		} else if !fit || n != 1 || !s.has(t.Shape.PointOf(r.Key)) {
			return errAsked
		} else if err == nil {
			reply.Actors.Slots, err = s.program.Get(s.run.life, t, r.Key, 1)
		}
		return serve.Retryable(err)
	})
	return reply, err
}

func (s *shard) listen(ctx context.Context, r *schema.ListenRequest) (reply *schema.ListenReply, err error) {
	err = s.thawed(ctx, func(s *state) (err error) {
		if r.Output == nil || int(r.Output.Ring) >= len(s.tables) || len(r.Output.Name) > 1<<10 || !soundProducer(r.Reader) {
			return errAsked
		} else if r.Join && !r.Leave && !s.ledger.Keeps(r.Output) && !s.run.definition.Program().Members[r.Output.Ring].Form.Publishes(r.Output) {
			return sharded.ErrNoOutput(s.program.Members[r.Output.Ring].Form, r.Output)
		}
		if reply, err = s.ledger.Listen(r, s.advance(schema.TickOf(time.Now()))); err != nil {
			return err
		}
		if len(s.run.fed) > 0 { // some may have been waiting for room
			wait.Wake(s.group.news)
		}
		if r.Save || r.Join || r.Leave {
			return serve.Retryable(s.record(nil))
		} else if r.Renew { // or a slow store would make a reader seem silent
			reply = new(schema.ListenReply)
			return errNoWait
		}
		return nil
	})
	return reply, err
}

func (s *shard) unfinished(ctx context.Context, r *schema.ListenRequest) (reply *schema.Outputs, err error) {
	err = s.thawed(ctx, func(s *state) error {
		if r.Output == nil || int(r.Output.Ring) >= len(s.tables) {
			return errAsked
		}
		running := s.program.Members[r.Output.Ring].Form
		if r.Leave {
			running = nil
		}
		reply = &schema.Outputs{All: s.ledger.Unfinished(r.Output, r.Reader, running)}
		return nil
	})
	return reply, err
}

func (s *shard) pull(ctx context.Context, r *schema.PullRequest) (reply *schema.PullReply, err error) {
	err = s.with(ctx, 0, func(s *state) error {
		if reply = s.ledger.Pull(r, pullBytes); reply != nil {
			return nil
		}
		latest := s.run.definition.Program()
		if of := int(r.Output.GetRing()); s.program.Id == latest.Id && (of >= len(latest.Members) || !latest.Members[of].Form.Publishes(r.Output)) {
			return sharded.ErrChanged
		}
		reply = &schema.PullReply{First: r.Place.GetNext()}
		return errNotYet
	})
	return reply, err
}

func (s *shard) takeFaults(ctx context.Context, r *schema.FaultsRequest) (found *schema.Faults, err error) {
	err = s.thawed(ctx, func(s *state) error {
		tick, changed := s.advance(schema.TickOf(time.Now())), false
		switch found = new(schema.Faults); {
		case len(r.Received) > 0:
			changed = s.ledger.DropFaults(r.Received)
		case r.Wait:
			if found.Kept = s.ledger.Faults(r, tick); len(found.Kept) == 0 {
				return errNotYet
			}
			found.Kept = found.Kept[:1]
		default:
			found.Kept = s.ledger.LendFaults(r, tick, rand.Uint64)
			if changed = len(found.Kept) > 0; r.Borrower == 0 {
				s.ledger.DropFaults(protocol.IDs(found.Kept))
			}
		}
		if !changed {
			return nil
		}
		return serve.Retryable(s.record(nil))
	})
	return found, err
}
