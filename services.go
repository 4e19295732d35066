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
	reporter := status.NewReporter(status.Parts{Mesh: m, Host: n.host, Devices: n.devices, RingHost: n.rings, StreamHost: n.streams})
	public, end := gateway.Services(m.Router, n.host, n.devices, catalogue)
	n.undo = append(n.undo, end)
	return slices.Concat(public, reporter.Services(), []transport.Registration{catalogue.Registration()}, lending.New(m, m.Router, n.devices, catalogue).Services())
}
