package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/placement"
)

const (
	// askWait bounds the reading of the store, and then the answers of all peers.
	askWait = 2 * time.Second
	// maxAsks bounds the peers that one snapshot asks at once.
	maxAsks = 256
)

// Cluster asks every node that has a running lease for its snapshot. What cannot
// be had in a few seconds is reported as such, so it never fails.
func (r *Reporter) Cluster(ctx context.Context) Cluster {
	reading, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	view, err := r.Mesh.View(reading)
	self := r.Node(ctx)
	c := Cluster{ID: self.Cluster, Reporter: self.Name, StoreError: text(err)}

	var leases []store.Lease
	for i := range view.Leases {
		if placement.Live(view, &view.Leases[i]) {
			leases = append(leases, view.Leases[i])
		}
	}
	ctx, cancel = context.WithTimeout(ctx, askWait)
	defer cancel()
	c.Nodes = make([]Node, len(leases))
	var all errgroup.Group
	all.SetLimit(maxAsks)
	for i, l := range leases {
		all.Go(func() error {
			if c.Nodes[i] = self; l.Node.Instance != self.Instance {
				c.Nodes[i] = r.peer(ctx, l, view.Now)
			}
			return nil
		})
	}
	_ = all.Wait() // none fails
	if !slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Instance == self.Instance }) {
		c.Nodes = append(c.Nodes, self)
	}
	return c
}

func (r *Reporter) peer(ctx context.Context, l store.Lease, now time.Time) Node {
	var n Node
	channel, err := r.Mesh.Channel(ctx, l.Node.Address)
	if err == nil {
		n, err = AskNode(ctx, channel)
	}
	switch {
	case err == nil && n.Instance == l.Node.Instance:
		return n
	case err == nil:
		err = errors.New("another node has its address now")
	case ctx.Err() != nil:
		err = fmt.Errorf("no answer in %v", askWait)
	}
	n = r.describe(l.Node)
	n.State, n.Reason, n.Backlog = Unreachable, err.Error(), l.Load.Backlog
	n.Lease = Lease{ID: int64(l.ID), LeftSeconds: l.Expires.Sub(now).Seconds()}
	for _, h := range l.Holdings {
		n.Shards = append(n.Shards, Holding(h))
	}
	return n
}
