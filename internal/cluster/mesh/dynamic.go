package mesh

import (
	"context"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/placement"
)

// A DynamicHost runs some kinds in place of the Host, among them those that are made
// while the cluster runs.
type DynamicHost interface {
	// Hosts reports whether a kind is one of them, by its name.
	Hosts(kind string) bool
	// Learn reads a kind's needs afresh, before one of its shards is placed. It
	// refuses a kind that does not exist or has another number of shards.
	Learn(ctx context.Context, kind string, shards uint32) *fault.Error
	// DynamicKind returns what was learnt last, or nil for a kind that nodes declare. It
	// must not block.
	DynamicKind(kind string) *placement.DynamicKind
	// Open and Drain are as a Host's. Drain follows the Host's.
	Open(Shard) ShardHandler
	Drain(ctx context.Context) error
}

type dynamicHost struct{ DynamicHost }

func (l dynamicHost) hosts(kind string) bool { return l.DynamicHost != nil && l.Hosts(kind) }

func (l dynamicHost) drain(ctx context.Context) error {
	if l.DynamicHost == nil {
		return nil
	}
	return l.Drain(ctx)
}
