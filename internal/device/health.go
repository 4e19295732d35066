package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device/selftest"
)

// ErrUnreliable means that a device has failed too often lately. It still runs
// what it is sent, but nothing new should be placed on it.
var ErrUnreliable = errors.New("device is unreliable")

const (
	// breakAfter failures in restartWindow open the breaker.
	breakAfter = 3
	// A self-test's time is counted in ticks, so that a process that was
	// suspended does not wake to find its device overdue.
	watchTicks = 10
)

// Supervision holds the times by which a device is watched. A zero is the default.
type Supervision struct {
	// SelfTestEvery is the pause between self-tests, 30 s by default. A negative
	// one leaves only those that follow a failure.
	SelfTestEvery time.Duration
	// Timeout bounds a self-test on an idle device, and each step of a restart.
	// The default is 30 s.
	Timeout time.Duration
	// Backoff is the pause before a restart, which doubles with each recent
	// failure. The default is 100 ms.
	Backoff time.Duration
	// Cooldown is how long an unreliable device must go without failing before
	// a self-test may clear it. The default is 30 s.
	Cooldown time.Duration
}

func (s *Supervision) complete() error {
	if shortest, longest := min(s.Timeout, s.Backoff, s.Cooldown), max(s.Timeout, s.Backoff, s.Cooldown); shortest < 0 || longest > 24*time.Hour {
		return fmt.Errorf("supervision has Timeout %v, Backoff %v and Cooldown %v; each must be from 0, for the default, to 24 hours", s.Timeout, s.Backoff, s.Cooldown)
	}
	s.SelfTestEvery = cmp.Or(s.SelfTestEvery, 30*time.Second)
	s.Timeout = cmp.Or(s.Timeout, 30*time.Second)
	s.Backoff = cmp.Or(s.Backoff, 100*time.Millisecond)
	s.Cooldown = cmp.Or(s.Cooldown, 30*time.Second)
	return nil
}

// Health is a device's condition at one moment.
type Health struct {
	State State
	// Err is nil if new work may be placed on the device, which one restart does
	// not change. Otherwise it matches ErrUnreliable, gpu.ErrDeviceLost or ErrClosed.
	Err error
	// Changed is closed when there is a newer Health. After Closed there is none.
	Changed <-chan struct{}
}

// Health returns the device's condition.
func (d *Device) Health() Health {
	s := d.status.Load()
	return Health{State: s.observed(), Err: cmp.Or(s.err, s.unreliable), Changed: s.replaced}
}

type (
	selfTestDue struct{ in *generation }
	selfTested  struct {
		in  *generation
		err error
	}
)

// scheduleSelfTest is called when the device is ready and no test is running.
func (s *Supervisor) scheduleSelfTest() {
	pause := s.opts.Supervision.SelfTestEvery
	if cooldown := s.opts.Supervision.Cooldown; s.unreliable != nil && (pause < 0 || pause > cooldown) {
		pause = cooldown
	}
	if pause > 0 {
		s.remind(pause, selfTestDue{s.current})
	}
}

func (m selfTestDue) deliver(s *Supervisor) {
	if self := s.self; m.in.enter() {
		s.tasks.Go(func() { self.Send(selfTested{m.in, m.in.selfTest()}) })
	}
}

func (m selfTested) deliver(s *Supervisor) {
	if m.in.err() != nil {
		return // the next generation has its own tests
	}
	switch {
	case m.err != nil:
		s.opts.Logger.Warn("device could not run its self-test", "device", s.info.ID, "error", m.err)
	case s.unreliable != nil && time.Since(s.failures[len(s.failures)-1]) >= s.opts.Supervision.Cooldown:
		s.opts.Logger.Info("device is reliable again", "device", s.info.ID)
		s.unreliable = nil
		s.publish(Ready, nil)
	}
	s.scheduleSelfTest()
}

// selfTest ends a generation that answers wrongly or not at all. The caller has
// entered it. Time spent behind launches or the compiler proves nothing, and is not
// counted. The same round gives idle memory back.
func (g *generation) selfTest() error {
	d, done := g.device, make(chan error, 1)
	go func() {
		defer g.users.Done()
		done <- errors.Join(g.check(d.test(g.life, &g.probe, g.driver)), g.pool.TrimIdle())
	}()
	ticker := time.NewTicker(max(1, d.opts.Supervision.Timeout/watchTicks))
	defer ticker.Stop()
	for idle := 0; idle < watchTicks; {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			if idle++; len(d.places) > 0 || g.probe.Compiling() {
				idle = 0
			}
		}
	}
	return g.check(fmt.Errorf("%w: self-test: no answer in %v", gpu.ErrFailed, d.opts.Supervision.Timeout))
}

func (d *Device) test(ctx context.Context, probe *selftest.Probe, driver gpu.Driver) error {
	err := d.injections.strike(ctx, ctx, OnSelfTest)
	if err == nil {
		err = guard(func() error { return probe.Run(ctx, driver) })
	}
	if err != nil {
		return fmt.Errorf("self-test: %w", err)
	}
	d.selfTests.Add(1)
	return nil
}
