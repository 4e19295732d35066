package placement

import (
	"errors"
	"fmt"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/messages"
)

// A DynamicKind is a kind that is made while the cluster runs, and that no node declares.
type DynamicKind struct {
	// Kind has its shards and needs. If it is nil the kind is gone, and no node takes it.
	Kind *messages.Kind
	// Host is the declared kind that shows that a node can run such kinds.
	Host string
	// Earlier, unless empty, takes the place of Host as long as any live node declares it.
	// So what both can read stays with the nodes of an earlier release, until the last has gone.
	Earlier string
	// Device, unless empty, is the id or the back end of the only devices that will do.
	Device string
	// Refusals say why some devices have turned the kind down.
	Refusals map[DeviceID]string
}

// A DeviceID is a device of one run of a node.
type DeviceID struct{ Instance, Device string }

// Shards returns the kind's number of shards, or 0 if it is gone or t is nil.
func (t *DynamicKind) Shards() uint32 {
	if t == nil {
		return 0
	}
	return t.Kind.GetShards()
}

func (t *DynamicKind) refusal(node *messages.Node, device *messages.Device) string {
	if t == nil {
		return ""
	}
	if t.Device != "" && t.Device != device.Id && t.Device != device.Backend {
		return "is not " + t.Device
	}
	return t.Refusals[DeviceID{node.Instance, device.Id}]
}

// kindOn returns the request's kind as a node would run it, or nil if it cannot.
func (r Request) kindOn(v store.View, node *messages.Node) *messages.Kind {
	if r.DynamicKind == nil {
		return kindOf(node, r.Kind)
	}
	host := r.DynamicKind.Host
	if earlier := r.DynamicKind.Earlier; earlier != "" && declarer(v, earlier) != nil {
		host = earlier
	}
	if kindOf(node, host) == nil {
		return nil
	}
	return r.DynamicKind.Kind
}

// declarer returns a live lease whose node declares a kind, or nil.
func declarer(v store.View, kind string) *store.Lease {
	for i := range v.Leases {
		if l := &v.Leases[i]; Live(v, l) && kindOf(l.Node, kind) != nil {
			return l
		}
	}
	return nil
}

// EvictAll ends the leases of the nodes that declare a kind, so that none can be renewed.
// It fails while one of them runs.
func EvictAll(v store.View, kind string) (change store.Change, err error) {
	if l := declarer(v, kind); l != nil {
		return change, fmt.Errorf("node %s has a lease", l.Node.Name)
	}
	for _, l := range v.Leases {
		if kindOf(l.Node, kind) != nil {
			change.Evict = append(change.Evict, l.ID)
		}
	}
	return change, nil
}

// Unmet says why no device of a live node meets a kind's needs, or is nil.
func Unmet(v store.View, t *DynamicKind) error {
	_, err := choose(v, Request{Kind: t.Kind.Name, DynamicKind: t, Reachable: func(*messages.Node) bool { return true }}, false)
	if errors.Is(err, messages.ErrUnmetNeed) {
		return err
	}
	return nil
}
