// Package schedule decides which device runs each launch of a job, and when one
// runs again. It has no clock, socket or goroutine: its owner reports events and
// carries out the orders that Step returns, so a seeded test can drive it.
package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

var (
	// ErrDeadly means that a task was given up because of the devices lost under it.
	ErrDeadly = errors.New("it may be what kills them, so it is not tried again")
	// ErrNoDevice means that no device can run a task.
	ErrNoDevice = errors.New("no device can run it")
)

const (
	// maxAtRisk bounds the nodes that one task is running on or has been lost
	// with, so that a task which kills its node leaves the others alive.
	maxAtRisk = 2
	// maxLosses bounds a task's losses, counting those from which the device came back.
	maxLosses = 5
	// verdict is how long a task that was lost with maxAtRisk nodes waits for one
	// of them to answer again, which shows that the network was at fault.
	verdict = 15 * time.Second
	// A lost task goes only to a device that has answered at least settle after the
	// loss. Nodes that fail together then count against it once.
	settle = 100 * time.Millisecond

	// A task is overdue, for an idle device, after twice that device's usual
	// time and slack; or after untriedSlack if the device has finished nothing.
	slack        = 100 * time.Millisecond
	untriedSlack = 2 * time.Second
)

// A Task is one launch. It ends with exactly one Finish or Fail, unless dropped.
type Task struct {
	// Kernel is comparable. A device that refuses a task gets no other with the same.
	Kernel any
	// Repeats counts the attempts that began while or after another may have run.
	Repeats int

	running []*Attempt
	blamed  []loss // the losses whose device has not answered since
	losses  []*Device
	lost    time.Time // the last of those
	stalled time.Time // since when no device has taken it in, if one has turned it away or none is there
	begun   bool      // an attempt that failed may have run
	over    bool
}

type loss struct {
	device *Device
	err    error
}

// An Attempt is one run of a task on a device. Each must be reported to End, even if cancelled.
type Attempt struct {
	// Task is nil for a probe, which only asks whether the device answers.
	Task   *Task
	Device *Device

	began  time.Time
	repeat bool
}

// An Outcome is how an attempt ended.
type Outcome int

// The outcomes. From Away on, the device takes no more until it answers a probe.
const (
	Done    Outcome = iota
	Faulted         // by the task's own mistake, which it would make anywhere
	Refused         // this device cannot run the kernel
	Away            // it did not run: the device is out of reach, or leaving
	Left            // it may have run, and its node closed in good order
	Lost            // it may have run, and the device or its node failed
)

// A Verb says what an Order is for.
type Verb int

// The verbs.
const (
	Start  Verb = iota // begin the attempt
	Cancel             // stop the attempt, whose result will not be used
	Finish             // the attempt's result is its task's
	Fail               // the task ends with Err
)

// An Order is something for the scheduler's owner to do.
type Order struct {
	Verb    Verb
	Task    *Task
	Attempt *Attempt // nil for Fail
	Err     error
}

// A Scheduler holds the open tasks of one job. It is for one goroutine.
type Scheduler struct {
	// Patience is how long a task waits while no device that could run it is in reach.
	Patience time.Duration

	devices []*Device
	tasks   []*Task // oldest first, so that one to run again goes ahead of new ones
	orders  []Order
}

// Add opens a task.
func (s *Scheduler) Add(t *Task) { s.tasks = append(s.tasks, t) }

// Drop ends a task that is no longer wanted. One that has ended stays so.
func (s *Scheduler) Drop(t *Task) {
	if !t.over {
		t.over = true
		for _, a := range t.running {
			s.orders = append(s.orders, Order{Verb: Cancel, Task: t, Attempt: a})
		}
	}
}

func (s *Scheduler) fail(t *Task, err error) {
	s.Drop(t)
	s.orders = append(s.orders, Order{Verb: Fail, Task: t, Err: err})
}

// End reports how an attempt ended, with the reason unless it is Done.
func (s *Scheduler) End(now time.Time, a *Attempt, outcome Outcome, err error) {
	t, d := a.Task, a.Device
	d.running = slices.DeleteFunc(d.running, func(other *Attempt) bool { return other == a })
	if t != nil {
		t.running = slices.DeleteFunc(t.running, func(other *Attempt) bool { return other == a })
	}
	switch {
	case t != nil && t.over:
		if outcome != Done {
			d.depth = 1 // it was overtaken
		}
		return
	case outcome >= Away:
		d.rest(now, err)
	case a.began.After(d.failed):
		if a.began.After(d.answered) {
			d.answered = a.began
		}
		s.markAnswered(d)
	}
	if t == nil {
		return
	}
	switch outcome {
	case Done:
		d.learn(now.Sub(a.began))
		s.Drop(t)
		s.orders = append(s.orders, Order{Verb: Finish, Task: t, Attempt: a})
	case Faulted:
		s.fail(t, err)
	case Lost:
		t.blamed, t.lost, t.stalled = append(t.blamed, loss{d, err}), now, time.Time{}
		t.losses = append(t.losses, d)
		t.begun = true
	case Left:
		t.begun, t.stalled = true, time.Time{}
	case Refused:
		d.refused[t.Kernel] = err
		fallthrough
	case Away:
		if a.repeat {
			t.Repeats--
		}
	}
}

// markAnswered notes that a device has answered since it last failed.
func (s *Scheduler) markAnswered(d *Device) {
	if d.trouble == nil {
		return
	}
	d.trouble = nil
	for _, t := range s.tasks {
		t.blamed = slices.DeleteFunc(t.blamed, func(l loss) bool { return l.device == d })
	}
}

// Step returns what is to be done now. Call it after each event, and every few
// tens of milliseconds. The result is valid until the next call of any method.
func (s *Scheduler) Step(now time.Time) []Order {
	s.tasks = slices.DeleteFunc(s.tasks, func(t *Task) bool { return t.over })
	for _, d := range s.devices {
		if d.offered() && d.trouble != nil && len(d.running) == 0 && now.After(d.failed.Add(d.pause)) {
			s.start(now, nil, d)
		}
	}
	for _, t := range s.tasks {
		if len(t.running) == 0 {
			s.place(now, t)
		}
	}
	// A device that is still idle has nothing better to do than to overtake a slow one.
	for _, d := range s.devices {
		if len(d.running) == 0 {
			if i := slices.IndexFunc(s.tasks, func(t *Task) bool { return t.overdue(now, d) }); i >= 0 {
				s.start(now, s.tasks[i], d)
			}
		}
	}
	orders := s.orders
	s.orders = s.orders[:0]
	return orders
}

// atRisk counts the nodes that the task is running on or has been lost with.
func (t *Task) atRisk() int {
	var nodes []string
	for _, a := range t.running {
		nodes = append(nodes, a.Device.node)
	}
	for _, l := range t.blamed {
		nodes = append(nodes, l.device.node)
	}
	slices.Sort(nodes)
	return len(slices.Compact(nodes))
}

func (t *Task) overdue(now time.Time, d *Device) bool {
	if t.over || len(t.running) != 1 || t.atRisk() >= maxAtRisk || !d.able(t) || slices.Contains(t.losses, d) {
		return false
	}
	if d.usual == 0 {
		return now.Sub(t.running[0].began) > untriedSlack
	}
	return now.Sub(t.running[0].began) > 2*d.usual+slack
}

// place starts a task on the device with most room, or fails it if waiting cannot help.
func (s *Scheduler) place(now time.Time, t *Task) {
	if held := t.atRisk() >= maxAtRisk; len(t.losses) >= maxLosses || held && now.Sub(t.lost) > verdict {
		s.fail(t, t.deadly())
		return
	} else if held {
		return
	}
	var best *Device
	able, hope := false, len(s.devices) == 0
	// One device that always fails must not use up a task's losses.
	choosy := len(t.losses) > 0 && slices.ContainsFunc(s.devices, func(d *Device) bool { return d.able(t) && !slices.Contains(t.losses, d) })
	for _, d := range s.devices {
		hope = hope || d.unfit == nil && d.refused[t.Kernel] == nil
		if d.able(t) && (!choosy || !slices.Contains(t.losses, d)) {
			able = true
			if d.room(t) > 0 && (best == nil || d.suits(t, best)) {
				best = d
			}
		}
	}
	switch {
	case best != nil && best.knownAlive(t):
		s.start(now, t, best)
	case best != nil:
		if now.After(t.lost.Add(settle)) {
			s.start(now, nil, best)
		}
	case able:
		t.stalled = time.Time{}
	case !hope:
		s.fail(t, fmt.Errorf("%w:%w", ErrNoDevice, s.reasons(t)))
	case t.stalled.IsZero():
		t.stalled = now
	case now.Sub(t.stalled) > s.Patience:
		s.fail(t, fmt.Errorf("%w, after waiting %v:%w", ErrNoDevice, s.Patience, s.reasons(t)))
	}
}

func (s *Scheduler) start(now time.Time, t *Task, d *Device) {
	a := &Attempt{Task: t, Device: d, began: now}
	d.running = append(d.running, a)
	if t != nil {
		if a.repeat = len(t.running) > 0 || t.begun; a.repeat {
			t.Repeats++
		}
		t.running = append(t.running, a)
	}
	s.orders = append(s.orders, Order{Verb: Start, Task: t, Attempt: a})
}

func (t *Task) deadly() error {
	var names []string
	for _, l := range t.blamed {
		names = append(names, fmt.Sprintf("%s: %v", l.device.Name, l.err))
	}
	return fmt.Errorf("devices failed %d times while they ran it; %w\n  %s", len(t.losses), ErrDeadly, strings.Join(names, "\n  "))
}
