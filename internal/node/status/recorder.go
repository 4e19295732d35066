package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/device/vitals"
)

const (
	// A Pace is that of the last recentSamples.
	recentSamples = 3
	// maxFaults bounds those that a node or a cluster reports.
	maxFaults = 64
)

// A recorder reads a node's meters at each step, so that no hot path does anything for the history.
type recorder struct {
	*Reporter
	was      Node
	read     time.Time
	readings map[meterID]meter.Reading
	latest   []sample
	open     [len(Spans)]sample
}

// A meterID tells apart the meters that have one subject.
type meterID struct {
	Subject
	of string
}

// Record keeps the node's history, and a copy of it on another node, until ctx ends.
// That costs each node one request at each step, however large the cluster is.
func (r *Reporter) Record(ctx context.Context) {
	defer r.lines.close()
	c, copies := &recorder{Reporter: r, read: r.started}, &copier{Reporter: r}
	for step := time.Duration(Spans[0].step) * time.Second; ; {
		now := r.Mesh.Events.Now()
		end := now.Truncate(step).Add(step)
		last := wait.Sleep(ctx, end.Sub(now)) != nil
		if late := r.Mesh.Events.Now().Truncate(step); late.After(end) { // the process was held up
			end = late
		}
		if c.step(end.Unix(), last); last {
			copies.farewell(context.WithoutCancel(ctx))
			return
		}
		_ = copies.send(ctx, copyWait, false) // the next step tries another node
		r.tidy()
	}
}

// step records the time since the one before.
func (c *recorder) step(end int64, last bool) {
	n, now := c.vitals(), c.Mesh.Events.Now()
	c.noteChanges(&n)
	s, faults := c.sample(&n, now)
	c.was, c.latest = n, append(c.latest[max(0, len(c.latest)+1-recentSamples):], s)

	news := record{Instance: n.Instance, Name: n.Name, Last: Glance{now, n.State, n.Reason, n.Process.MemoryBytes, n.Warnings}, Faults: faults}
	for i, span := range Spans {
		open := &c.open[i]
		finish := func() { news.Samples[i], *open = append(news.Samples[i], open.kept()), sample{} }
		if open.End != 0 && open.End < end {
			finish()
		}
		open.End = (end + span.step - 1) / span.step * span.step
		if open.add(s, 1, maxNames); open.End == end || last {
			finish()
		}
	}
	var recent sample
	for _, s := range c.latest {
		recent.add(s, 1, maxNames)
	}
	n.Work = paces(recent)
	since := make(map[string]time.Time)
	for _, p := range n.problems() {
		if since[p.key] = n.Since[p.key]; since[p.key].IsZero() {
			since[p.key] = now
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.own.extend(news)
	c.recent, c.since = recent, since
}

func (c *recorder) sample(n *Node, now time.Time) (s sample, faults []Fault) {
	readings := map[meterID]meter.Reading{{Subject: Subject{Sort: Grains}}: c.Host.Work()}
	for _, t := range c.RingHost.Tallies(now) {
		readings[meterID{Subject{ShardedRing, t.Name}, t.ID}], faults = t.Reading, append(faults, t.Faults...)
	}
	for i, d := range c.Devices {
		id, v := n.Devices[i].ID, vitals.Of(d)
		readings[meterID{Subject: Subject{Launches, id}}] = meter.Reading{Count: uint64(n.Devices[i].Stats.Launches)}
		for name, k := range v.Kernels.All() {
			readings[meterID{Subject{Kernel, name}, id}] = k.Read()
		}
		for handler, sum := range v.Rings.Sums() {
			readings[meterID{Subject{LocalRing, handler}, id}] = meter.Reading{Count: uint64(sum.LocalMessages), Failures: uint64(sum.LocalFaults)}
		}
	}
	s = sample{Seconds: time.Since(c.read).Seconds(), Memory: n.Process.MemoryBytes}
	for id, reading := range readings {
		if w := between(id.Subject, c.readings[id], reading); w.Count > 0 || w.Failures > 0 || len(w.Times) > 0 {
			s.row(w.Subject, maxNames).add(w, 1)
		}
	}
	for _, source := range n.Streams {
		if source.Output == "" && source.Lag > 0 {
			s.row(Subject{ShardedRing, source.Ring}, maxNames).Lag += float64(source.Lag) * s.Seconds
		}
	}
	c.readings, c.read = readings, time.Now()
	return s, newest(faults)
}

// newest sorts faults from the latest. Past the limit it drops first those that are not their ring's latest.
func newest(faults []Fault) []Fault {
	slices.SortStableFunc(faults, func(a, b Fault) int { return b.Time.Compare(a.Time) })
	seen, left := make(map[string]bool), maxFaults
	for _, f := range faults {
		seen[f.RingID] = false
	}
	spare := maxFaults - len(seen)
	return slices.DeleteFunc(faults, func(f Fault) bool {
		if left == 0 || seen[f.RingID] && spare <= 0 {
			return true
		} else if seen[f.RingID] {
			spare--
		}
		seen[f.RingID], left = true, left-1
		return false
	})
}

// noteChanges makes events of what has become of the node since the last step.
func (c *recorder) noteChanges(n *Node) {
	note := func(kind events.Kind, detail, format string, args ...any) {
		c.Mesh.Events.Add(events.Event{Kind: kind, Text: fmt.Sprintf(format, args...), Detail: detail, Member: c.Mesh.Member()})
	}
	switch {
	case n.StoreError != "" && c.was.StoreError == "":
		note(events.Paused, n.StoreError, "%s cannot renew its lease in the store, and has paused", n.Name)
	case n.StoreError == "" && c.was.StoreError != "" && n.Lease.ID == c.was.Lease.ID && n.Lease.LeftSeconds > 0:
		note(events.Resumed, "", "%s has renewed its lease, and serves again with all that it had", n.Name)
	}
	for i, d := range n.Devices {
		was, why := Device{Stats: actors.Stats{Generation: 1}}, ""
		if i < len(c.was.Devices) {
			was = c.was.Devices[i]
		}
		if failure := vitals.Of(c.Devices[i]).Failure.Load(); failure != nil {
			why = text(*failure)
		}
		if restarts := d.Stats.Generation - was.Stats.Generation; restarts > 0 {
			note(events.Device, why, "Device %s of %s failed, and had %s", d.ID, n.Name, counted(int(restarts), "restart"))
		}
		switch {
		case d.State == actors.Lost && was.State != actors.Lost:
			note(events.DeviceLost, why, "Device %s of %s was lost", d.ID, n.Name)
		case d.State == actors.Lost || d.State == actors.Closed:
		case d.Reason != "" && was.Reason == "":
			note(events.Device, why, "Device %s of %s fails too often, and gets no new shards", d.ID, n.Name)
		case d.Reason == "" && was.Reason != "":
			note(events.Device, "", "Device %s of %s is reliable again", d.ID, n.Name)
		}
	}
}

// tidy lets go of what nobody has looked at lately, and of what is too old to show.
func (r *Reporter) tidy() {
	r.lines.tidy()
	r.gathered.tidy()
	view, _ := r.Mesh.LastView() // an old one will do
	now := r.Mesh.Events.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	for instance, ward := range r.wards {
		ward.Faults = slices.DeleteFunc(slices.Clone(ward.Faults), func(f Fault) bool { return now.Sub(f.Time) > faultsFor })
		r.wards[instance] = ward
		if silent := now.Sub(ward.Last.Time); silent > events.MaxAge || silent > idleFor && hasLease(view, instance) { // the latter has another keeper
			delete(r.wards, instance)
		}
	}
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
