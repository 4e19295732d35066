package mesh

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/messages"
)

const (
	// balanceEvery is how often a node looks for shards to shed. It sheds one at
	// a time, and starts no more once balanceFor has passed.
	balanceEvery, balanceFor = 500 * time.Millisecond, 100 * time.Millisecond
	// quietWait is how long a shard turns messages away, in the hope of falling
	// idle, before it takes them again. A drain doubles it at each try.
	quietWait = time.Second
	// restAfterBusy is how long a node sheds nothing after that hope has failed.
	restAfterBusy = 5 * time.Second
	// maxHandOffs bounds the shards that a draining node hands over at once.
	maxHandOffs = 64
	// retireWait bounds the deactivation of a shard's grains.
	retireWait = 10 * time.Second
	// successorWait bounds the wait for a successor to open its shard.
	successorWait = 250 * time.Millisecond
	// shedEvery is how often a draining node tries again the shards that it has left.
	shedEvery = 50 * time.Millisecond
	// storeRetry is the pause before a hand-off that is in doubt is tried again.
	storeRetry = 100 * time.Millisecond
)

var errBusy = errors.New("the shard did not fall idle")

// balance hands over the shards that are better off elsewhere. Those that would
// lose state stay, unless their device is failing.
func (n *Node) balance() {
	lease, view := n.lease.Load(), n.view.Load()
	if view == nil || n.draining.Load() || !lease.Held() {
		return
	}
	self, start := placement.Find(*view, lease.id), time.Now()
	if self == nil {
		return
	}
	for _, held := range self.Holdings {
		request, failing := n.request(lease, held.Kind), placement.Failing(self, held.Device)
		if !placement.Surplus(*view, request, held.Device) {
			continue
		}
		for time.Since(start) < balanceFor {
			found := lease.ownedShards(1, func(h *ownedShard) bool {
				return h.ID.Kind == held.Kind && h.Device == held.Device && (failing || h.Portable())
			})
			if len(found) == 0 || !n.hasSurplus(request, held.Device) {
				break
			}
			if err := n.handOver(n.life, found[0], quietWait, failing); err != nil {
				_ = wait.Sleep(n.life, restAfterBusy) // it ends early only when the node does
				return
			}
		}
	}
}

// hasSurplus asks the store again, since other nodes are shedding too.
func (n *Node) hasSurplus(r placement.Request, device string) bool {
	ctx, cancel := context.WithTimeout(n.life, route.AskTimeout)
	defer cancel()
	view, err := n.store.Read(ctx, store.ShardID{})
	return err == nil && placement.Surplus(view, r, device)
}

// handOver gives one shard to its successor. Unless lossy, it keeps a shard that would
// lose state. If the shard is not idle in time it goes on serving.
//
// Once the store has been asked, the shard may be another's whatever the answer,
// so from there on nothing but the end of the lease or the node stops the asking.
func (n *Node) handOver(ctx context.Context, h *ownedShard, patience time.Duration, lossy bool) error {
	if !h.moving.CompareAndSwap(false, true) {
		return errBusy
	}
	quiet, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !h.Pause(quiet, lossy) || !lossy && !h.Portable() {
		h.Resume()
		h.moving.Store(false)
		return errBusy
	}
	retiring, cancel := context.WithTimeout(h.Context(), retireWait)
	defer cancel()
	if err := h.Retire(retiring); err != nil {
		if n.draining.Load() && n.life.Err() == nil { // or else Close has saved the shard, or says why not
			n.unsaved.Store(&err)
		}
		n.log.Warn("a shard is leaving before all of its state is saved", "kind", h.ID.Kind, "error", err)
	}
	h.end()
	after, err := n.vacate(h)
	if err == nil {
		h.Lease.mu.Lock()
		h.Lease.shards.Drop(h.ID)
		h.Lease.mu.Unlock()
	}
	// A retired shard refuses its own grains' chains for good, and such a refusal drops
	// no route. This follows the table of shards, or a look-up could bring the route back.
	n.Forget(h.ID)
	if err != nil {
		return err
	}
	n.log.Debug("handed a shard over", "kind", h.ID.Kind, "epoch", h.Epoch)
	if after.Shard.Owner != 0 {
		// The successor opens the shard now, so that it can pass it on in its turn.
		ctx, cancel := context.WithTimeout(ctx, successorWait)
		defer cancel()
		_, _ = n.PathTo(ctx, h.ID, n.request(h.Lease, h.ID.Kind).Shards) // if not now, then on first use
	}
	return nil
}

func (n *Node) vacate(h *ownedShard) (after store.View, err error) {
	for range wait.Attempts(n.life, storeRetry, storeRetry) {
		ctx, cancel := context.WithTimeout(n.life, route.AskTimeout)
		after, err = n.decide(ctx, h.ID, n.request(h.Lease, h.ID.Kind).Shards, func(v store.View) (store.Change, error) {
			return placement.HandOver(v, n.request(h.Lease, h.ID.Kind), h.Epoch), nil
		})
		if cancel(); err == nil || h.Lease.ended() {
			break
		}
	}
	return after, err
}

// Drain hands every shard to another node, each as soon as it is idle, and gives
// up the lease. The node can still make calls. After an error it goes on serving
// what it has left, and takes no more.
func (n *Node) Drain(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.life, cancel)()
	n.draining.Store(true)
	if err := n.renew(ctx); err != nil {
		return fmt.Errorf("draining node %s: %w", n.Name(), err)
	}
	if err := n.shed(ctx, true); err != nil {
		return errors.Join(fmt.Errorf("draining node %s, which keeps %d shards: %w", n.Name(), n.Shards(), err), n.losses())
	}
	late := errors.Join(n.host.Drain(ctx), n.dynamicHost.drain(ctx)) // a shard may have come at the last moment
	if n.life.Err() != nil {
		return fmt.Errorf("draining node %s: it was %w meanwhile", n.Name(), messages.ErrClosed)
	}
	released, lost := n.release(ctx), n.losses()
	// Having no shards is no proof of success: they also go when the lease is lost.
	if lostWhileLeaving := n.lostWhileLeaving.Load(); lostWhileLeaving != nil {
		lost = *lostWhileLeaving
	}
	return errors.Join(late, lost, released)
}

// HandOverNow is what a node that is about to Close can do of Drain. It hands over the
// shards that have a successor now and waits for no other, since the whole cluster may be
// stopping. Close saves the rest, and reports any loss.
func (n *Node) HandOverNow(ctx context.Context) {
	n.draining.Store(true)
	if n.renew(ctx) == nil {
		_ = n.shed(ctx, false)
	}
}

// noteLostLease notes that the lease is about to end against the node's will.
func (n *Node) noteLostLease() {
	if shards := n.Shards(); shards > 0 && n.draining.Load() {
		err := fmt.Errorf("node %s lost its lease while leaving, with %d shards, and all that was only in memory is gone: %w", n.Name(), shards, messages.ErrNodeLost)
		n.lostWhileLeaving.Store(&err)
		n.unsaved.Store(&err)
	}
}

func (n *Node) losses() error {
	if err := n.unsaved.Swap(nil); err != nil {
		return *err
	}
	return nil
}

// shed returns once the node has no shard, or has only those that no other node
// could ever take or, unless patient, can take now.
func (n *Node) shed(ctx context.Context, patient bool) error {
	var last error
	for patience := quietWait; ; {
		lease := n.lease.Load()
		ownedShards := lease.ownedShards(math.MaxInt, func(*ownedShard) bool { return true })
		if len(ownedShards) == 0 {
			return nil
		}
		view, err := n.store.Read(ctx, store.ShardID{})
		if err == nil {
			var tried bool
			if tried, err = n.shedOnce(ctx, view, ownedShards, patience); tried {
				patience = min(2*patience, time.Minute)
			} else if !patient || !errors.Is(err, placement.ErrWait) {
				return err
			}
		}
		if ctx.Err() == nil {
			last = err
		}
		if wait.Sleep(ctx, shedEvery) != nil {
			return errors.Join(last, ctx.Err())
		}
	}
}

// shedOnce reports whether any shard had a successor, and why some had none.
func (n *Node) shedOnce(ctx context.Context, v store.View, ownedShards []*ownedShard, patience time.Duration) (tried bool, err error) {
	var all sync.WaitGroup
	defer all.Wait()
	tickets := make(chan struct{}, maxHandOffs)
	for _, h := range ownedShards {
		if _, why := placement.Successor(v, n.request(h.Lease, h.ID.Kind), h.Device); why != nil {
			if !errors.Is(err, placement.ErrWait) {
				err = why
			}
			continue
		}
		select {
		case tickets <- struct{}{}:
		case <-ctx.Done():
			return true, ctx.Err()
		}
		tried = true
		all.Go(func() {
			defer func() { <-tickets }()
			_ = n.handOver(ctx, h, patience, true) // what stays is tried again
		})
	}
	return tried, err
}

// release ends the lease here and then in the store, so that no reply can follow
// the shards' release.
func (n *Node) release(ctx context.Context) error {
	l := n.lease.Load()
	n.noteEnd(l, events.Left, " was drained")
	l.end()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeWait)
	defer cancel()
	if err := n.store.Release(ctx, l.id); err != nil {
		return fmt.Errorf("the node's shards stay unserved until its lease runs out: %w", err)
	}
	return nil
}

// Leave hands the shard to its successor now, or frees it if there is none. It is not
// for the shard's ShardHandler to wait for.
func (s Shard) Leave() {
	for _, h := range s.Lease.ownedShards(1, func(h *ownedShard) bool { return h.life == s.life }) {
		_ = s.Node.handOver(s.Node.life, h, quietWait, true) // it fails only if the shard is going anyhow
	}
}
