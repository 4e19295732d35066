package schedule

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// A device has between minDepth and maxDepth attempts on their way, so that the
	// next is there when one ends. The depth rises while an attempt takes less than
	// quick, since the network may then be most of that, and falls past four times quick.
	minDepth, maxDepth = 2, 16
	quick              = 10 * time.Millisecond

	// A device that failed is probed after a pause, which doubles until it finishes a task.
	firstPause, lastPause = 20 * time.Millisecond, time.Second

	maxReasons = 8 // devices that an error lists
)

var errGone = errors.New("its node has left the cluster, or is leaving")

// An Offer is a device that the cluster has.
type Offer struct {
	// ID differs for each device of the cluster. Name is for people.
	ID, Name string
	// Node is the same for devices that die together.
	Node string
	// Unfit says which of the job's needs the device does not meet.
	Unfit error
}

// A Device is what the scheduler knows of one.
type Device struct {
	ID, Name string

	node    string
	unfit   error
	gone    bool
	refused map[any]error // by kernel
	running []*Attempt
	depth   int
	usual   time.Duration // that an attempt takes; 0 until one is done

	answered time.Time // when the latest attempt that it answered began
	trouble  error     // why it last failed, until it answers again
	failed   time.Time
	pause    time.Duration
}

// Running returns the number of tasks that the device has been given and has not ended.
func (d *Device) Running() (n int) {
	for _, a := range d.running {
		if a.Task != nil && !a.Task.over {
			n++
		}
	}
	return n
}

// Survey says which devices take work. One that is no longer listed keeps what it is running.
func (s *Scheduler) Survey(offers []Offer) {
	known := make(map[string]*Device, len(s.devices))
	for _, d := range s.devices {
		known[d.ID], d.gone = d, true
	}
	for _, o := range offers {
		d := known[o.ID]
		if d == nil {
			// One attempt at first: the rest would only wait for its compiler.
			d = &Device{ID: o.ID, Name: o.Name, node: o.Node, refused: map[any]error{}, depth: 1}
			s.devices = append(s.devices, d)
		}
		d.gone, d.unfit = false, o.Unfit
	}
}

// Devices returns every device that has been offered, oldest first.
func (s *Scheduler) Devices() []*Device { return s.devices }

// Appetite returns how many open tasks keep every device fed, with one ready for each.
func (s *Scheduler) Appetite() int {
	n := 0
	for _, d := range s.devices {
		// What a device still holds must not be taken from the others' share.
		if d.offered() {
			n += max(d.depth, len(d.running)) + 1
		} else {
			n += len(d.running)
		}
	}
	return n + 1
}

func (d *Device) offered() bool { return !d.gone && d.unfit == nil }

func (d *Device) able(t *Task) bool {
	return d.offered() && d.trouble == nil && d.refused[t.Kernel] == nil
}

// room keeps tasks that were lost apart, so that a second loss falls on the guilty one alone.
func (d *Device) room(t *Task) int {
	if len(t.losses) > 0 && slices.ContainsFunc(d.running, func(a *Attempt) bool { return a.Task != nil && len(a.Task.losses) > 0 }) {
		return 0
	}
	return d.depth - len(d.running)
}

// knownAlive reports whether the device has answered since the task last lost a node, if it has lost one.
func (d *Device) knownAlive(t *Task) bool {
	return len(t.losses) == 0 || d.answered.After(t.lost.Add(settle))
}

// suits reports whether the device is a better place for a task than another.
func (d *Device) suits(t *Task, other *Device) bool {
	if d.knownAlive(t) != other.knownAlive(t) {
		return d.knownAlive(t)
	}
	return len(d.running) < len(other.running)
}

func (d *Device) learn(took time.Duration) {
	d.pause = 0
	switch took = max(took, 1); {
	case d.usual == 0 || took < d.usual: // the first includes compiling
		d.usual = took
	default:
		d.usual += (took - d.usual) / 2
	}
	switch {
	case took < quick:
		d.depth++
	case took > 4*quick:
		d.depth--
	}
	d.depth = min(max(d.depth, minDepth), maxDepth)
}

func (d *Device) rest(now time.Time, why error) {
	d.trouble, d.failed, d.depth = why, now, 1
	d.pause = min(max(2*d.pause, firstPause), lastPause)
}

// reasons says, a line each, why the devices do not run a task.
func (s *Scheduler) reasons(t *Task) error {
	if len(s.devices) == 0 {
		return errors.New(" the cluster has no node that takes work")
	}
	var format string
	var args []any
	for i, d := range s.devices {
		if i == maxReasons {
			format, args = format+"\n  and %d more", append(args, len(s.devices)-i)
			break
		}
		causes := []error{d.unfit, d.refused[t.Kernel], d.trouble, errGone}
		format += "\n  %s: %w"
		args = append(args, d.Name, causes[slices.IndexFunc(causes, func(err error) bool { return err != nil })])
	}
	return fmt.Errorf(format, args...)
}
