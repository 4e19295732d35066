package device

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/device/selftest"
	"github.com/granary/granary/internal/device/vitals"
)

// A device is lost when it fails more than MaxRestarts times, in restartWindow or
// without once being ready in between.
const (
	MaxRestarts   = 5
	restartWindow = time.Minute
)

type (
	driverFailed   struct{ err error }
	reopened       struct{ attempt *attempt }
	restartOverdue struct{ attempt *attempt }
)

// An attempt is one try at opening the driver again.
type attempt struct {
	driver gpu.Driver
	err    error
}

// The actor fails with its driver, and takes the same way back as from a panic
// of its own.
func (m driverFailed) deliver(*Supervisor) { panic(m.err) }

// Failed takes the reason for a panic in Started or Receive.
func (s *Supervisor) Failed(reason any) {
	if s.failure, _ = reason.(error); s.failure == nil {
		s.failure = fmt.Errorf("%w: panic: %v", gpu.ErrFailed, reason)
	}
	s.current.fail(s.failure)
	vitals.Of(s.Device).Failure.Store(new(s.failure))
	s.failed.Add(1)
	if s.retired == nil { // or else slow attempts would age out, and go on for ever
		s.failures = slices.DeleteFunc(s.failures, func(t time.Time) bool { return time.Since(t) > restartWindow })
	}
	s.failures = append(s.failures, time.Now())
	if len(s.failures) >= breakAfter {
		if s.unreliable == nil {
			s.opts.Logger.Warn("device is out of placement", "device", s.info.ID, "failures", len(s.failures))
		}
		s.unreliable = fmt.Errorf("%w: %s has failed %d times lately, and is out of placement until it passes a self-test after %v without failing: %v",
			ErrUnreliable, s.info.ID, len(s.failures), s.opts.Supervision.Cooldown, s.failure.Error())
	}
	s.publish(Suspect, nil)
}

// Restarting runs between Failed and the next Started.
func (s *Supervisor) Restarting() { s.retire() }

// retire releases the ended generation in the background.
func (s *Supervisor) retire() {
	if s.retired != nil {
		return
	}
	g, retired := s.current, make(chan struct{})
	s.retired = retired
	s.tasks.Go(func() {
		defer close(retired)
		s.closed(g.retire())
	})
}

func (d *Device) closed(err error) {
	if err != nil {
		d.opts.Logger.Warn("device did not close cleanly", "device", d.info.ID, "error", err)
	}
}

// Started runs before the first message, and again after each restart.
func (s *Supervisor) Started(self Sender) {
	s.self = self
	switch {
	case s.failure == nil:
		s.becomeReady()
	case errors.Is(s.failure, gpu.ErrDeviceLost) || len(s.failures) > MaxRestarts:
		s.lost = true
		s.opts.Logger.Error("device is lost", "device", s.info.ID, "error", s.failure)
		s.publish(Lost, fmt.Errorf("%w: %s cannot be restarted; use another device, or restart the process: %w", gpu.ErrDeviceLost, s.info.ID, s.failure))
	case s.attempt == nil:
		s.opts.Logger.Warn("device restarts", "device", s.info.ID, "error", s.failure)
		s.publish(Restarting, nil)
		a, retired, pause := new(attempt), s.retired, s.opts.Supervision.Backoff<<(len(s.failures)-1)
		s.attempt = a
		s.remind(pause+3*s.opts.Supervision.Timeout, restartOverdue{a})
		s.tasks.Go(func() {
			a.driver, a.err = s.reopen(retired, pause)
			self.Send(reopened{a})
		})
	}
}

func (s *Supervisor) becomeReady() {
	s.publish(Ready, nil)
	s.scheduleSelfTest()
}

// reopen returns a driver that has not failed a self-test.
func (s *Supervisor) reopen(retired <-chan struct{}, pause time.Duration) (gpu.Driver, error) {
	timeout := s.opts.Supervision.Timeout
	if err := wait.Sleep(s.life, pause); err != nil {
		return nil, err
	}
	select {
	case <-retired:
	case <-time.After(timeout):
		return nil, fmt.Errorf("%w: its launches did not stop in %v", gpu.ErrDeviceLost, timeout)
	case <-s.life.Done():
		return nil, s.life.Err()
	}
	ctx, cancel := context.WithTimeout(s.life, timeout)
	defer cancel()
	if err := s.injections.strike(ctx, s.life, OnRestart); err != nil {
		return nil, err
	}
	driver, err := openDriver(ctx, s.backend, s.info.ID, s.opts)
	if err != nil {
		return nil, err
	}
	var probe selftest.Probe
	err = s.test(ctx, &probe, driver)
	err = errors.Join(err, guard(probe.Close))
	if isFailure(err) || err != nil && ctx.Err() != nil {
		s.closed(guard(driver.Close))
		return nil, err
	}
	return driver, nil
}

// A call into a driver cannot be made to return, whatever its context says.
func (m restartOverdue) deliver(s *Supervisor) {
	if s.attempt == m.attempt {
		panic(fmt.Errorf("%w: the driver hangs while it opens", gpu.ErrDeviceLost))
	}
}

func (m reopened) deliver(s *Supervisor) {
	if s.lost {
		s.tasks.Go(s.abandon())
		return
	}
	s.attempt = nil
	s.reminder.Stop()
	if m.attempt.err != nil {
		panic(m.attempt.err)
	}
	s.current, s.retired = s.newGeneration(m.attempt.driver, s.current.number+1), nil
	s.opts.Logger.Info("device is ready again", "device", s.info.ID, "generation", s.current.number)
	s.becomeReady()
}

// abandon forgets an attempt that has ended too late, and returns its undoing.
func (s *Supervisor) abandon() func() {
	a := s.attempt
	s.attempt = nil
	return func() {
		if a != nil && a.err == nil {
			s.closed(guard(a.driver.Close))
		}
	}
}
