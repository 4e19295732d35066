package host

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/messages"
)

// Implements reports whether the node has a kind that users may call.
func (h *Host) Implements(kind string) bool { return h.kinds[kind] != nil && !h.kinds[kind].Builtin }

// CallForeign calls a grain, wherever that lives, of a kind that the node implements.
func (h *Host) CallForeign(ctx context.Context, from contract.Caller, kind, method string, c contract.ForeignCall) ([]byte, error) {
	methods := h.kinds[kind].Methods
	if m := methods[method]; m != nil {
		return m.Foreign(ctx, from, c)
	}
	names := slices.Sorted(maps.Keys(methods))
	return nil, fault.Refused(fmt.Errorf("%w: kind %q has no %.80q; it has %s", messages.ErrUnknownMethod, kind, method, strings.Join(names, ", ")))
}
