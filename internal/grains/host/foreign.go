package host

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/messages"
)

// A ForeignCall is one whose request and reply are JSON or protobuf.
type ForeignCall struct {
	Key, Once      string
	Request        []byte
	Protobuf, Tell bool
}

// Implements reports whether the node has a kind that users may call.
func (h *Host) Implements(kind string) bool { return h.kinds[kind] != nil && !h.kinds[kind].builtin }

// CallForeign calls a grain, wherever that lives, of a kind that the node implements.
func (h *Host) CallForeign(ctx context.Context, from Caller, kind, method string, c ForeignCall) ([]byte, error) {
	methods := h.kinds[kind].Methods
	if m := methods[method]; m != nil && m.Foreign != nil {
		return m.Foreign(ctx, from, c)
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(methods)), func(name string) bool { return methods[name].Foreign == nil })
	return nil, fault.Refused(fmt.Errorf("%w: kind %q has no %.80q; it has %s", messages.ErrUnknownMethod, kind, method, strings.Join(names, ", ")))
}
