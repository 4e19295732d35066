package status

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/messages"
)

const (
	// copyWait bounds a step's copy, and farewellWait all tries at the last.
	copyWait, farewellWait = 1500 * time.Millisecond, time.Second
	// passOverFor is how long a node that has failed as a keeper is not asked again, if there is another.
	passOverFor = time.Minute
)

// A copier sends a node's past to its keeper: the live node whose lease is next, or after the
// last the first. They exchange all events, which so go round the cluster.
type copier struct {
	*Reporter
	failed map[string]time.Time // by instance

	// The keeper has all up to sent and sentEvents, and this node has its events up to got.
	keeper          string
	sent            cursor
	sentEvents, got uint64
}

// choose returns the keeper, or nil if the node is alone. If all have failed lately, it is the one that did so first.
func (c *copier) choose() (keeper *messages.Node) {
	view, _ := c.Mesh.LastView() // while the store is away, the nodes are still there
	self := c.Mesh.Member()
	next, _ := slices.BinarySearchFunc(view.Leases, self.Lease, func(l store.Lease, id int64) int { return int(int64(l.ID) - id) })
	for instance, at := range c.failed {
		if time.Since(at) > passOverFor {
			delete(c.failed, instance)
		}
	}
	for i := range view.Leases {
		l := &view.Leases[(next+i)%len(view.Leases)]
		switch failed := c.failed[l.Node.Instance]; {
		case l.Node.Instance == self.Instance || !c.mayRun(view, l):
		case failed.IsZero():
			return l.Node
		case keeper == nil || failed.Before(c.failed[keeper.Instance]):
			keeper = l.Node
		}
	}
	return keeper
}

// send gives the keeper what it lacks, and with wards the records of those that have gone too.
func (c *copier) send(ctx context.Context, limit time.Duration, wards bool) (err error) {
	keeper := c.choose()
	if keeper == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer func() {
		if err != nil && !errors.Is(err, context.Canceled) {
			if c.failed == nil {
				c.failed = make(map[string]time.Time)
			}
			c.keeper, c.failed[keeper.Instance] = "", time.Now()
		}
	}()
	if keeper.Instance != c.keeper {
		c.sent, c.sentEvents, c.got = cursor{}, 0, 0
		if err := c.exchange(ctx, keeper, past{}); err != nil { // before all the history is encoded for nothing
			return err
		}
		c.keeper = keeper.Instance
	}
	view, _ := c.Mesh.LastView()
	want := recall{Events: c.sentEvents, All: true, Records: map[string]cursor{c.Mesh.Instance(): c.sent}}
	c.mu.Lock()
	sent := c.own.cursor()
	for instance := range c.wards {
		if wards && !hasLease(view, instance) {
			want.Records[instance] = cursor{}
		}
	}
	c.mu.Unlock()
	p := c.recall(want)
	p.Recent = sample{}
	if err = c.exchange(ctx, keeper, p); err == nil {
		c.sent, c.sentEvents = sent, p.Next
	}
	return err
}

func (c *copier) exchange(ctx context.Context, keeper *messages.Node, p past) error {
	return c.lines.use(keeper, func(line *transport.Channel) error {
		given, err := json.Marshal(p)
		asked, _ := json.Marshal(recall{Events: c.got, All: true}) // which cannot fail
		if err != nil {
			return err
		}
		response, err := wire.NewOperatorClient(line).Keep(ctx, &wire.KeepRequest{Past: given, Recall: asked})
		var answer past
		if err == nil {
			err = json.Unmarshal(response.Past, &answer)
		}
		if err == nil {
			c.Mesh.Events.Merge(answer.Events...)
			c.got = answer.Next
		}
		return err
	})
}

// farewell is the last copy. The keeper may be stopping too, so it tries a few.
func (c *copier) farewell(ctx context.Context) {
	const tries = 3
	ctx, cancel := context.WithTimeout(ctx, farewellWait)
	defer cancel()
	for range tries {
		if c.send(ctx, farewellWait, true) == nil || ctx.Err() != nil {
			return
		}
	}
}

func hasLease(v store.View, instance string) bool {
	return slices.ContainsFunc(v.Leases, func(l store.Lease) bool { return l.Node.Instance == instance && placement.Live(v, &l) })
}
