package granary

import (
	"log/slog"

	"github.com/granary/granary/internal/cluster/mesh"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/grid/code"
	"github.com/granary/granary/internal/grid/lending"
)

// offers returns what the node serves besides grains. Their handlers have all
// returned before anything in n.undo runs.
func (n *Node) offers(m *mesh.Node, config Config, log *slog.Logger) []transport.Offer {
	catalogue := code.NewCatalogue(n.devices, config.AllowRaw, log)
	n.undo = append(n.undo, catalogue.Close)
	return []transport.Offer{
		catalogue.Offer(),
		lending.New(m, n.devices, catalogue).Offer(),
	}
}
