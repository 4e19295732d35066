package granary

import (
	"log/slog"

	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/grid/code"
	"github.com/granary/granary/internal/grid/gateway"
	"github.com/granary/granary/internal/grid/lending"
	"github.com/granary/granary/internal/grid/status"
)

// offers returns what the node serves besides grains. Their handlers have all
// returned before anything in n.undo runs.
func (n *Node) offers(m *mesh.Node, config Config, log *slog.Logger) []transport.Offer {
	reporter := status.NewReporter(status.Parts{Mesh: m, Host: n.host, Devices: n.devices})
	return append(append(gateway.Offers(m.Router, n.host, n.devices, catalogue), reporter.Offers()...),
		catalogue.Offer(),
		lending.New(m, n.devices, catalogue).Offer(),
	)
}
