package mesh

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/route"
)

// maxDoubts bounds the moves whose outcome is yet to be read. Further ones make no event.
const maxDoubts = 256

// A move is a decision to give a shard that has had an owner to another.
type move struct {
	id     store.ShardID
	shards uint32 // of its kind
	before store.View
	change store.Change
}

// A doubt is an Update that failed, as when its caller gave up, and may yet take effect.
type doubt struct {
	*atomic.Pointer[move]
	until time.Time
}

// decide is the store's Update for a shard of a kind that has so many, and notes if that moves it.
func (n *Node) decide(ctx context.Context, id store.ShardID, shards uint32, decide store.Decision) (store.View, error) {
	decided := new(atomic.Pointer[move])
	after, err := n.store.Update(ctx, id, func(v store.View) (store.Change, error) {
		change, err := decide(v)
		if decided.Store(nil); err == nil && change.Owner != 0 && v.LastOwner != 0 && v.LastOwner != change.Owner {
			decided.Store(&move{id, shards, v, change})
		}
		return change, err
	})
	if m := decided.Load(); err == nil && m != nil {
		n.noteMove(m, after)
	} else if err != nil && (m != nil || ctx.Err() != nil) {
		n.doubt(doubt{decided, time.Now().Add(route.AskTimeout)})
	}
	return after, err
}

func (n *Node) doubt(d doubt) {
	select {
	case n.doubts <- d:
	default:
	}
}

// settleDoubts reads what has become of their shards.
func (n *Node) settleDoubts() {
	ctx, cancel := context.WithTimeout(n.life, route.AskTimeout)
	defer cancel()
	for range len(n.doubts) {
		d := <-n.doubts
		if m := d.Load(); m != nil {
			if after, err := n.store.Read(ctx, m.id); err == nil && after.Shard.Epoch != m.before.Shard.Epoch {
				n.noteMove(m, after)
				continue
			}
		}
		if time.Now().Before(d.until) {
			n.doubt(d)
		}
	}
}

func (n *Node) noteMove(m *move, after store.View) {
	to := placement.Find(m.before, m.change.Owner)
	if after.Shard.Epoch == m.before.Shard.Epoch+1 && after.LastOwner != to.ID { // another node's decision came first
		return
	}
	from, moved := events.Member{Lease: int64(m.before.LastOwner)}, events.Move{Kind: m.id.Kind, To: to.Node.Name, Shards: 1}
	if l := placement.Find(m.before, m.before.LastOwner); l != nil {
		from = memberOf(l)
	}
	if number, err := strconv.Atoi(m.id.Name); err == nil && m.shards > 0 {
		moved.Numbers = []int{number}
	}
	n.Events.Move(from, !m.change.Vacate, moved)
}
