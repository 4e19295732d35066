package remote

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// An Op is a launch on each part of an array, or an exchange between the parts.
// It does nothing until it is given to Do or NewStep.
type Op struct{ record func(*plan) }

// A Step is some Ops, which the nodes repeat with no round trip to this process. Each
// device does them in order, and waits for another only when it needs that one's data.
//
// Any goroutine may use a Step, and its runs take turns.
type Step struct {
	shares  []*share
	used    map[*pool.Block]bool
	scratch []pool.Region
	turn    *semaphore.Weighted
	freed   atomic.Bool
}

// NewStep prepares a step. It reads the messages now, with their values and host slices.
// A message that writes a host slice, or that looks at its results between its own
// launches, is refused with kernels.ErrMessage.
func NewStep(ctx context.Context, ops ...Op) (*Step, error) {
	p := &plan{ctx: ctx, recorders: make(map[*Device]*recorder), used: make(map[*pool.Block]bool)}
	for i, op := range ops {
		if op.record == nil {
			p.fail(fmt.Errorf("%w: it is the zero Op; make one with an array's methods", kernels.ErrMessage))
		} else {
			op.record(p)
		}
		for _, s := range p.borrowed {
			p.on(s.d).Free(s.Region)
		}
		if p.borrowed = nil; p.err != nil {
			p.err = fmt.Errorf("op %d: %w", i+1, p.err)
			break
		}
	}
	s := &Step{shares: p.shares, used: p.used, turn: semaphore.NewWeighted(1)}
	for _, r := range p.recorders {
		s.scratch = append(s.scratch, r.owned...)
	}
	if p.err != nil {
		return nil, errors.Join(p.err, s.Free())
	}
	return s, nil
}

// Run does the step so many times, and returns when every device has. The first error stops
// all the devices, as does the end of ctx; the arrays may then be at different steps.
func (s *Step) Run(ctx context.Context, times int) error { return s.run(ctx, times, nil) }

func (s *Step) run(ctx context.Context, times int, report func(steps int)) error {
	switch {
	case s.freed.Load():
		return fmt.Errorf("the step's %w", memory.ErrFreed)
	case times < 0:
		return fmt.Errorf("%w: a step cannot run %d times", memory.ErrRange, times)
	}
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	for block := range s.used {
		if _, err := block.Acquire(nil); err != nil {
			return err
		}
		defer block.Release()
	}
	return repeat(ctx, s.shares, times, report)
}

// Free gives back the step's scratch memory. A nil Step has none.
func (s *Step) Free() (err error) {
	if s == nil {
		return nil
	}
	if s.freed.Swap(true) {
		return fmt.Errorf("the step's %w", memory.ErrFreed)
	}
	for _, region := range s.scratch {
		err = errors.Join(err, region.Block.Free())
	}
	return err
}

// Do runs some Ops once.
func Do(ctx context.Context, ops ...Op) error {
	s, err := NewStep(ctx, ops...)
	if err != nil {
		return err
	}
	return errors.Join(s.Run(ctx, 1), s.Free())
}

// A plan is a step while it is recorded. Its first error sticks.
type plan struct {
	ctx       context.Context
	recorders map[*Device]*recorder
	shares    []*share // by rank
	borrowed  []spot   // the scratch memory of this Op
	used      map[*pool.Block]bool
	err       error
}

// A spot is some bytes on a device.
type spot struct {
	d *Device
	pool.Region
}

func (s spot) cut(offset, bytes int) spot { return spot{s.d, s.Part(offset, bytes, 1)} }

// A move is a copy between any two devices.
type move struct{ to, from spot }

func (p *plan) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *plan) refuse(format string, args ...any) {
	p.fail(fmt.Errorf("%w: %s", memory.ErrRange, fmt.Sprintf(format, args...)))
}

func (p *plan) on(d *Device) *recorder {
	if p.recorders[d] == nil {
		r := &recorder{sequence: &sequence{ctx: p.ctx, d: d}, share: &share{d: d}, rank: len(p.shares), used: p.used}
		if p.recorders[d], p.shares = r, append(p.shares, r.share); len(p.shares) > wire.MaxParticipants {
			p.fail(fmt.Errorf("%w: a step has at most %d devices", messages.ErrTooLarge, wire.MaxParticipants))
		}
	}
	return p.recorders[d]
}

func (p *plan) launch(d *Device, m kernels.Message) {
	if p.err == nil {
		p.fail(p.on(d).Launch(m))
	}
}

// scratch returns memory that lasts until the end of this Op.
func (p *plan) scratch(d *Device, bytes int) spot {
	s := spot{d: d}
	if p.err == nil {
		if s.Region, p.err = p.on(d).Alloc(bytes); p.err == nil {
			p.borrowed = append(p.borrowed, s)
		}
	}
	return s
}

// exchange records moves that go on at the same time, so none may write what another reads.
func (p *plan) exchange(moves []move) {
	swaps := make(map[*recorder][]*wire.Swap)
	pairs := make(map[[2]*recorder]*wire.Swap)
	between := func(own, peer *recorder) *wire.Swap {
		pair := [2]*recorder{own, peer}
		if pairs[pair] == nil {
			pairs[pair] = &wire.Swap{Peer: uint32(peer.rank)}
			swaps[own] = append(swaps[own], pairs[pair])
		}
		return pairs[pair]
	}
	for _, m := range moves {
		if p.err != nil || m.to.Bytes == 0 || m.to.Block == m.from.Block && m.to.Offset == m.from.Offset {
			continue
		}
		sender, receiver := p.on(m.from.d), p.on(m.to.d)
		if sender == receiver {
			p.fail(sender.Copy(m.to.Region, m.from.Region))
			continue
		}
		if m.from.d.channel.Cluster() != m.to.d.channel.Cluster() {
			p.fail(fmt.Errorf("%w: %v and %v are in different clusters, so they cannot exchange data", memory.ErrWrongDevice, m.from.d, m.to.d))
		}
		from, fromErr := sender.stretch(m.from.Region)
		to, toErr := receiver.stretch(m.to.Region)
		p.fail(errors.Join(fromErr, toErr))
		out, in := between(sender, receiver), between(receiver, sender)
		out.Sends, in.Receives = append(out.Sends, from), append(in.Receives, to)
	}
	for r, own := range swaps {
		p.fail(r.add(&wire.Instruction{Swaps: own}))
	}
}
