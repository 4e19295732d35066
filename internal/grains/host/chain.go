package host

import (
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// ExtendChain records in a request that this turn is waiting for it.
func (t *Turn) ExtendChain(r *transport.Request) error {
	r.Chain = append(slices.Clip(t.chain), transport.Link{Kind: t.grain.shard.kind.Name, Key: t.grain.key})
	if t.extra != nil && t.extra.awaiting.Load() {
		r.Chain[len(t.chain)].Kind += awaitingMark
	}
	r.Awaited = t.awaited
	if r.Tell {
		// The owner wants the chain only to know who waits for room in the mailbox.
		r.Chain = r.Chain[max(0, len(r.Chain)-transport.MaxChain):]
		return nil
	}
	if len(r.Chain) > transport.MaxChain {
		return fmt.Errorf("%w: calls from grain to grain are nested over the limit of %d: use Tell for a step", messages.ErrTooLarge, transport.MaxChain)
	}
	target := transport.Link{Kind: r.Kind, Key: r.Key}
	if !slices.Contains(r.Chain, target) {
		return nil
	}
	var path strings.Builder
	for _, l := range r.Chain {
		fmt.Fprint(&path, l, " -> ")
	}
	return fmt.Errorf("%w: %s%s: use Tell for one step", messages.ErrCycle, &path, target)
}
