package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/transport"
)

const (
	// askWait bounds the reading of the store, and then the answers of all peers.
	askWait = 2 * time.Second
	// maxAsks bounds the peers that one snapshot asks at once.
	maxAsks = 256
	// askAll of the oldest nodes are asked for all the events that they know, which a young node may lack.
	askAll = 3
	// maxSilent bounds the nodes that have gone and whose records are asked for.
	maxSilent = 32
)

// Cluster asks every node that may be running for its snapshot. What cannot
// be had in a few seconds is reported as such, so it never fails.
func (r *Reporter) Cluster(ctx context.Context) Cluster {
	c, _ := r.ClusterOver(ctx, noSpan)
	return c
}

// ClusterOver is Cluster with the history of one of the Spans, by its index.
func (r *Reporter) ClusterOver(ctx context.Context, span int) (Cluster, *History) {
	reading, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	view, err := r.Mesh.View(reading)
	rings := r.outlines(reading, view, err == nil)
	self := r.Node(ctx)
	c := Cluster{ID: self.Cluster, Reporter: self.Name, ReporterInstance: self.Instance, StoreError: text(err)}

	var leases []store.Lease
	for i := range view.Leases {
		if r.mayRun(view, &view.Leases[i]) {
			leases = append(leases, view.Leases[i])
		}
	}
	if !slices.ContainsFunc(leases, func(l store.Lease) bool { return l.Node.Instance == self.Instance }) {
		leases = append(leases, store.Lease{Node: r.Mesh.Status().Self})
	}
	var recent []sample
	c.Nodes, recent = r.gather(ctx, leases, view.Now, self, span)

	c.Time = r.Mesh.Events.Now()
	records, history := r.gathered.end(c.Time, span)
	for i, n := range c.Nodes {
		if n.State == Unreachable {
			c.Nodes[i].Heard = records[n.Instance].Last.Time
		}
	}
	log, _ := r.Mesh.Events.Since(0)
	log = joinMoves(log)
	c.Work, c.Departed, c.Events = paces(recent...), c.departed(log, records), latest(log)
	c.Rings = c.judgeRings(rings, log)
	for i := range c.Departed {
		c.Departed[i].settle(c.Rings)
	}
	c.Faults = c.faults(records)
	c.Problems = Problems(c)
	return c, history
}

// mayRun reports whether a lease's node is worth asking. While the store takes no writes
// all leases run out, so one that has is passed by only once its node has been given up.
func (r *Reporter) mayRun(v store.View, l *store.Lease) bool {
	if placement.Live(v, l) {
		return true
	}
	end, ended := r.Mesh.Events.Find(events.EndID(int64(l.ID)))
	givenUp := l.Revoked || ended && (end.Maker != "" || !end.Time.Before(l.Expires))
	return !givenUp && v.Now.Sub(l.Expires) < min(time.Since(r.started), events.MaxAge)
}

// gather returns the snapshot and the recent work of each lease's node, and takes in their pasts.
func (r *Reporter) gather(ctx context.Context, leases []store.Lease, now time.Time, self Node, span int) ([]Node, []sample) {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	known := make(map[string]bool)
	for _, l := range leases {
		known[l.Node.Instance] = true
	}
	var silent []string
	log, _ := r.Mesh.Events.Since(0)
	for _, e := range slices.Backward(log) {
		if e.Ends() && !known[e.Instance] && len(silent) < maxSilent {
			silent, known[e.Instance] = append(silent, e.Instance), true
		}
	}
	r.gathered.begin(known, span)

	nodes, recent := make([]Node, len(leases)), make([]sample, len(leases))
	var all errgroup.Group
	all.SetLimit(maxAsks)
	for i, l := range leases {
		all.Go(func() error {
			var p past
			if want := r.gathered.recall(l.Node.Instance, silent, span, r.Mesh.Events.Now(), i < askAll); l.Node.Instance == self.Instance {
				nodes[i], p = self, r.recall(want)
			} else if nodes[i], p = r.peer(ctx, l, now, want); nodes[i].State == Unreachable {
				return nil
			}
			r.Mesh.Events.Merge(p.Events...)
			r.gathered.take(l.Node.Instance, p, span)
			recent[i] = p.Recent
			return nil
		})
	}
	_ = all.Wait() // none fails
	return nodes, recent
}

func (r *Reporter) peer(ctx context.Context, l store.Lease, now time.Time, want recall) (n Node, p past) {
	err := r.lines.use(l.Node, func(line *transport.Channel) (err error) {
		n, p, err = askPast(ctx, line, want)
		return err
	})
	switch {
	case err == nil && n.Instance == l.Node.Instance:
		return n, p
	case err == nil:
		err = errors.New("another node has its address now")
	case ctx.Err() != nil:
		err = fmt.Errorf("no answer in %v: %w", askWait, ctx.Err())
	}
	n = r.describe(l.Node)
	n.State, n.Reason, n.Backlog = Unreachable, err.Error(), l.Load.Backlog
	n.Cause, _ = Diagnose(err, r.Mesh.Secured())
	n.Lease = Lease{ID: int64(l.ID), LeftSeconds: max(0, l.Expires.Sub(now).Seconds())}
	for _, h := range l.Holdings {
		n.Shards = append(n.Shards, Holding(h))
	}
	return n, past{}
}
