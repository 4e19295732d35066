// Package placement holds the rules of who may own a shard and who should. They
// are functions from a view of the store to a change, with no clock, socket or
// goroutine, so that a seeded simulation can drive them.
package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/messages"
)

// forgetAfter is how long an expired lease is kept if nobody wants its shards.
const forgetAfter = time.Hour

// ErrWait means that the shard cannot be placed now but may be soon.
var ErrWait = errors.New("the shard is waiting for an owner")

// Live reports whether a lease is still running in a view.
func Live(v store.View, l *store.Lease) bool { return l != nil && v.Now.Before(l.Expires) }

// Find returns a lease of the view, or nil.
func Find(v store.View, id store.LeaseID) *store.Lease {
	if i, ok := slices.BinarySearchFunc(v.Leases, id, func(l store.Lease, id store.LeaseID) int { return cmp.Compare(l.ID, id) }); ok {
		return &v.Leases[i]
	}
	return nil
}

// Admit decides whether a node may take a lease. Two nodes that shard a kind
// differently would each activate the same key, so they never hold leases together.
func Admit(v store.View, node *messages.Node) (store.Change, error) {
	var change store.Change
	for i := range v.Leases {
		l := &v.Leases[i]
		err := agree(node, l.Node)
		if err != nil && Live(v, l) {
			return store.Change{}, err
		}
		if err != nil || v.Now.Sub(l.Expires) > forgetAfter {
			change.Evict = append(change.Evict, l.ID)
		}
	}
	return change, nil
}

func agree(node, other *messages.Node) error {
	for _, kind := range node.Kinds {
		if err := checkShards(other, kind.Name, kind.Shards); err != nil {
			return err
		}
	}
	return nil
}

func checkShards(node *messages.Node, name string, shards uint32) error {
	if kind := kindOf(node, name); kind != nil && kind.Shards != shards {
		return fmt.Errorf("kind %q has %s here but %s on node %s: declare it the same everywhere",
			name, sharding(shards), sharding(kind.Shards), node.Name)
	}
	return nil
}

func sharding(shards uint32) string {
	if shards == 0 {
		return "a shard per key"
	}
	return fmt.Sprintf("%d shards", shards)
}

// A Request asks for an owner for the shard in a view.
type Request struct {
	Kind   string
	Shards uint32
	// Asker is the lease of the node that decides, and Term that lease's length.
	Asker store.LeaseID
	Term  time.Duration
	// Recovering is the asker's Validity.Recovering, at the moment of the decision.
	Recovering bool
	// Reachable reports whether the asker believes that it can reach a node.
	Reachable func(*messages.Node) bool
	// DynamicKind is nil for a kind that nodes declare.
	DynamicKind *DynamicKind

	leaving string // the asker's device that the shard is to leave
}

// recovering reports whether the store may lately have been away from everybody.
// The others then get one term to come back with their memory.
func (r Request) recovering(v store.View, asker *store.Lease) bool {
	return r.Recovering || v.Now.Sub(asker.Resumed) < r.Term
}

// Step decides what becomes of a shard. The change is empty while its owner's
// lease runs. Once that has run out the owner is evicted whole, so a node that
// manages to renew knows that it still has every one of its shards.
func Step(v store.View, r Request) (store.Change, error) {
	for _, l := range v.Leases {
		if err := checkShards(l.Node, r.Kind, r.Shards); err != nil {
			return store.Change{}, fmt.Errorf("%w: %w", messages.ErrBadMessage, err)
		}
	}
	owner, asker := Find(v, v.Shard.Owner), Find(v, r.Asker)
	if Live(v, owner) {
		return store.Change{}, nil
	}
	if !Member(v, asker) {
		return store.Change{}, fmt.Errorf("%w: the node that was asked has no running lease", ErrWait)
	}
	recovering := r.recovering(v, asker)
	if owner != nil && recovering {
		return store.Change{}, fmt.Errorf("%w: node %s has a moment to renew its lease after a pause of the store", ErrWait, owner.Node.Name)
	}
	change, err := choose(v, r, recovering)
	if err == nil && owner != nil {
		change.Evict = []store.LeaseID{owner.ID}
	}
	return change, err
}

func kindOf(node *messages.Node, name string) *messages.Kind {
	for _, kind := range node.Kinds {
		if kind.Name == name {
			return kind
		}
	}
	return nil
}
