package mesh

import (
	"context"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/placement"
)

// A Lodger runs some kinds in the Host's stead, among them those that are made
// while the cluster runs.
type Lodger interface {
	// Keeps reports whether a kind is the lodger's, by its name.
	Keeps(kind string) bool
	// Learn reads a kind's terms afresh, before one of its shards is placed. It
	// refuses a kind that does not exist or has another number of shards.
	Learn(ctx context.Context, kind string, shards uint32) *fault.Error
	// Terms returns what was learnt last, or nil for a kind that nodes declare. It
	// must not block.
	Terms(kind string) *placement.Terms
	// Open and Drain are as a Host's. Drain follows the Host's.
	Open(Shard) Resident
	Drain(ctx context.Context) error
}

type lodger struct{ Lodger }

func (l lodger) keeps(kind string) bool { return l.Lodger != nil && l.Keeps(kind) }

func (l lodger) drain(ctx context.Context) error {
	if l.Lodger == nil {
		return nil
	}
	return l.Drain(ctx)
}

// Instance names this run of the node.
func (n *Node) Instance() string { return n.self.Instance }

// Leave hands the shard to its heir now, or frees it if there is none. It is not
// for the shard's Resident to wait for.
func (s Shard) Leave() {
	for _, h := range s.Lease.holdings(1, func(h *holding) bool { return h.life == s.life }) {
		_ = s.Node.handOver(s.Node.life, h, quietWait, true) // it fails only if the shard is going anyhow
	}
}
