package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/messages"
)

// A node does in events what package mesh does in goroutines, and takes each
// decision by the same function.
type node struct {
	w           *world
	self        *messages.Node
	place       int // in world.nodes
	rate        float64
	skew        time.Duration
	pausedUntil time.Duration
	dead        bool

	life     *incarnation // nil between leases
	renewing bool
	exile    placement.RejoinDelay
	watch    placement.SilenceTimer
}

type incarnation struct {
	id     store.LeaseID
	tenure placement.Validity
	ledger placement.ShardTable[*entry]
	order  []store.ShardID // of the ledger, whose map has none
}

type entry struct {
	epoch   int64
	retired bool
}

var errTimeout = errors.New("no answer from the store")

func (w *world) boot(place int) *node {
	name := fmt.Sprint("n", len(w.byName))
	n := &node{w: w, place: place, rate: 1 + w.drift*(2*w.Float64()-1), skew: w.upTo(time.Hour), self: &messages.Node{
		Name: name, Instance: name, Devices: []*messages.Device{{Id: "cpu"}}, Kinds: []*messages.Kind{{Name: "k"}},
	}}
	w.byName[n.self] = n
	n.every(term/placement.RenewalsPerTerm, n.renew)
	n.every(time.Second, n.survey)
	n.every(time.Second*time.Duration(w.scenario.nodes)/time.Duration(w.shards), func() { n.locate(w.shard(w.IntN(w.shards)), 3) })
	return n
}

func (n *node) clock() time.Time {
	return origin.Add(n.skew + time.Duration(float64(n.w.now)*n.rate))
}

func (n *node) serves(id store.ShardID) bool {
	if n.dead || n.life == nil {
		return false
	}
	e := n.life.ledger.Shards()[id]
	return e != nil && !e.retired && n.life.tenure.Held(n.clock())
}

// do runs something on the node, as soon as that is awake.
func (n *node) do(work func()) {
	switch asleep := n.pausedUntil - n.w.now; {
	case n.dead:
	case asleep > 0:
		n.w.after(asleep+n.w.upTo(time.Millisecond), func() { n.do(work) })
	default:
		work()
	}
}

func (n *node) after(d time.Duration, work func()) { n.w.after(d, func() { n.do(work) }) }

func (n *node) every(period time.Duration, chore func()) {
	var tick func()
	tick = func() {
		chore()
		n.after(period, tick)
	}
	n.after(n.w.upTo(period), tick)
}

// ask runs a request in the store and gives the node the first answer, or a
// timeout. Either way the request may yet run, and more than once.
func ask[T any](n *node, request func() (T, error), then func(T, error)) {
	w, answered := n.w, false
	answer := func(value T, err error) {
		if !answered {
			answered = true
			then(value, err)
		}
	}
	var arrive func()
	arrive = func() {
		if down := w.store.downUntil - w.now; down > 0 {
			w.after(down+w.upTo(term/2), arrive)
			return
		}
		value, err := request()
		w.send(func() { n.do(func() { answer(value, err) }) })
	}
	w.send(arrive)
	n.after(term/2+w.upTo(term), func() { answer(*new(T), errTimeout) })
}

func (n *node) read(id store.ShardID, then func(store.View, error)) {
	ask(n, func() (store.View, error) { return n.w.store.read(id), nil }, then)
}

func (n *node) update(id store.ShardID, decide store.Decision, then func(store.Shard, error)) {
	ask(n, func() (store.Shard, error) { return n.w.store.update(id, decide) }, then)
}

func (n *node) reaches(peer *node) bool {
	return peer == n || !peer.dead && peer.pausedUntil <= n.w.now && !n.w.broken(n, peer)
}

func (n *node) rollCall(v store.View) map[store.LeaseID]bool {
	answered := make(map[store.LeaseID]bool)
	for i := range v.Leases {
		if id := v.Leases[i].ID; n.reaches(n.w.byLease[id]) {
			answered[id] = true
		}
	}
	return answered
}

func (n *node) request(life *incarnation) placement.Request {
	return placement.Request{
		Kind: "k", Asker: life.id, Term: term, Recovering: life != n.life || life.tenure.Recovering(n.clock()),
		Reachable: func(m *messages.Node) bool { return n.reaches(n.w.byName[m]) },
	}
}

func (n *node) renew() {
	life, asked := n.life, n.clock()
	if n.renewing || life == nil && !n.exile.Due(asked) {
		return
	}
	n.renewing = true
	if life == nil {
		n.rejoin()
		return
	}
	ask(n, func() (struct{}, error) { return struct{}{}, n.w.store.renew(life.id) }, func(_ struct{}, err error) {
		n.renewing = false
		if err == nil {
			life.tenure = life.tenure.Renewed(asked, n.clock())
			for _, id := range life.order {
				n.w.check(id)
			}
		} else if errors.Is(err, store.ErrEvicted) {
			n.life = nil
			n.exile.Lost(n.clock(), term)
			ask(n, func() (bool, error) { n.w.store.release(life.id); return true, nil }, func(bool, error) {})
		}
	})
}

func (n *node) rejoin() {
	n.read(store.ShardID{}, func(v store.View, err error) {
		if first := n.exile == (placement.RejoinDelay{}); err != nil || !first && !placement.MayRejoin(v, n.self.Instance, n.rollCall(v)) {
			n.renewing = false
			return
		}
		asked := n.clock()
		ask(n, func() (store.LeaseID, error) { return n.w.store.acquire(n), nil }, func(id store.LeaseID, err error) {
			if n.renewing = false; err == nil {
				n.life = &incarnation{id: id, tenure: placement.Begin(term, asked, n.clock())}
				n.exile.Joined(asked)
			}
		})
	})
}

func (n *node) survey() {
	n.read(store.ShardID{}, func(v store.View, err error) {
		life := n.life
		if err != nil || life == nil {
			return
		}
		if accused := n.watch.Observe(v, term, func(l *store.Lease) bool { return !n.reaches(n.w.byLease[l.ID]) }); accused != nil {
			answered := n.rollCall(v)
			cut := func(v store.View) (store.Change, error) {
				return placement.Revoke(v, n.request(life), accused, answered), nil
			}
			if change, _ := cut(v); change.Revoke != nil {
				n.update(store.ShardID{}, cut, func(store.Shard, error) {})
			}
		}
		// In a storm, shards also leave as they would in a drain.
		if held := len(life.order); held > 0 && (n.w.stormy && n.w.IntN(4) == 0 || held > 1 && placement.Surplus(v, n.request(life), "cpu")) {
			id := life.order[n.w.IntN(held)]
			if e := life.ledger.Shards()[id]; !e.retired {
				e.retired = true
				n.handOver(life, id, e.epoch)
			}
		}
	})
}

func (n *node) handOver(life *incarnation, id store.ShardID, epoch int64) {
	n.update(id, func(v store.View) (store.Change, error) {
		return placement.HandOver(v, n.request(life), epoch), nil
	}, func(after store.Shard, err error) {
		if err == nil {
			life.ledger.Drop(id)
			life.order = slices.DeleteFunc(life.order, func(other store.ShardID) bool { return other == id })
			n.refer(id, after.Owner, 1)
		} else if life == n.life {
			n.handOver(life, id, epoch)
		}
	})
}

func (n *node) locate(id store.ShardID, referrals int) {
	life := n.life
	if life == nil {
		return
	}
	mark := life.ledger.Mark()
	found := func(shard store.Shard, err error) {
		switch {
		case err != nil:
		case shard.Owner != life.id:
			n.refer(id, shard.Owner, referrals)
		case life.ledger.Adopt(id, mark, func() *entry {
			life.order = append(life.order, id)
			return &entry{epoch: shard.Epoch}
		}):
			if !slices.Contains(n.w.holders[id], n) {
				n.w.holders[id] = append(n.w.holders[id], n)
			}
			n.w.check(id)
		}
	}
	step := func(v store.View) (store.Change, error) { return placement.Step(v, n.request(life)) }
	n.read(id, func(v store.View, err error) {
		var change store.Change
		if err == nil {
			change, err = step(v)
		}
		if err == nil && change.Owner != 0 {
			n.update(id, step, found)
		} else {
			found(v.Shard, err)
		}
	})
}

func (n *node) refer(id store.ShardID, owner store.LeaseID, referrals int) {
	if peer := n.w.byLease[owner]; peer != nil && referrals > 0 && !n.w.broken(n, peer) {
		n.w.send(func() { peer.do(func() { peer.locate(id, referrals-1) }) })
	}
}
