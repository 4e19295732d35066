package granary

import (
	"slices"

	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/node/gateway"
	"github.com/granary/granary/internal/node/status"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/remote/lending"
)

// services returns what the node serves besides grains. Their handlers have all
// returned before anything in n.undo runs.
func (n *Node) services(m *mesh.Node, catalogue *code.Catalogue) []transport.Registration {
	reporter := status.NewReporter(status.Parts{Mesh: m, Host: n.host, Devices: n.devices, Rings: n.ringStats, Streams: n.streamStats})
	return slices.Concat(gateway.Services(m.Router, n.host, n.devices, catalogue), reporter.Services(),
		[]transport.Registration{catalogue.Registration()}, lending.New(m, m.Router, n.devices, catalogue).Services())
}

func (n *Node) ringStats() (all []status.Ring) {
	for _, share := range n.rings.Shares() {
		all = append(all, status.Ring(share))
	}
	return all
}

func (n *Node) streamStats() (all []status.Stream) {
	for _, r := range n.streams.Reports() {
		all = append(all, status.Stream{Ring: r.Ring, URL: r.Url, Output: r.Output, Partition: int(r.Partition), Error: r.Error, Offset: r.Offset, Lag: r.Lag, Records: r.Records})
	}
	return all
}
