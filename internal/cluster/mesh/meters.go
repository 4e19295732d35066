package mesh

import (
	"sync/atomic"

	"github.com/granary/granary/internal/base/meter"
)

// LeaseMeters count what becomes of a node's leases.
type LeaseMeters struct {
	Renewals meter.Meter
	Lost     atomic.Uint64
}

// Requests returns the meters of the node's services, by method.
func (n *Node) Requests() *meter.Table[meter.Meter] { return &n.server.Requests }
