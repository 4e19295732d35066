package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/messages"
)

// overload is the backlog from which a node gets no new shard while another
// will do. Below it the backlog only breaks ties: it is a snapshot, and shards
// that are placed in a burst would all follow the same stale figure.
const overload = 4096

// choose picks the least loaded device that suits the kind.
func choose(v store.View, r Request, recovering bool) (store.Change, error) {
	const shown = 4
	var (
		best     store.Change
		bestRank [4]int
		absent   *store.Lease // would do, if only it answered
		failing  string       // a device that would do, if it were sound
		unfit    []string     // what the first few other devices lack
	)
	for i := range v.Leases {
		l := &v.Leases[i]
		kind := r.kindOn(v, l.Node)
		if kind == nil || !Live(v, l) && !recovering {
			continue
		}
		// A draining node takes a shard only for itself, as a last resort, so
		// that the handlers that it is waiting for can finish.
		own := l.ID == r.Asker
		available := Member(v, l) && (own && r.leaving == "" || !l.Load.Draining && (own || r.Reachable(l.Node)))
		for d, device := range l.Node.Devices {
			switch lack := cmp.Or(lacks(l, d, kind), r.DynamicKind.refusal(l.Node, device)); {
			case own && device.Id == r.leaving:
			case lack != "":
				if len(unfit) < shown {
					unfit = append(unfit, fmt.Sprintf("device %s of node %s %s", device.Id, l.Node.Name, lack))
				}
			case l.Load.DevicesOut>>d&1 != 0:
				failing = fmt.Sprintf("device %s of node %s", device.Id, l.Node.Name)
			case !available:
				absent = l
			default:
				if rank := rank(l, r.Kind, device.Id); best.Owner == 0 || slices.Compare(rank[:], bestRank[:]) < 0 {
					best, bestRank = store.Change{Owner: l.ID, Device: device.Id}, rank
				}
			}
		}
	}
	switch {
	case best.Owner != 0:
		return best, nil
	case absent != nil:
		return best, fmt.Errorf("%w: node %s could take it, but is out of reach or leaving", ErrWait, absent.Node.Name)
	case failing != "":
		return best, fmt.Errorf("%w: %s could take it, but is failing or lost", ErrWait, failing)
	case unfit != nil:
		return best, fmt.Errorf("%w: no node has a device for kind %q (%s): start a node with such a device",
			messages.ErrUnmetNeed, r.Kind, strings.Join(unfit, "; "))
	case r.leaving != "":
		return best, fmt.Errorf("%w %q: no other node implements it: start one that does", messages.ErrUnknownKind, r.Kind)
	}
	return best, fmt.Errorf("%w %q: no live node implements it: pass its grains.Implement to a node's Start", messages.ErrUnknownKind, r.Kind)
}

// lacks says which needs of a kind a lease's device number d does not meet.
func lacks(l *store.Lease, d int, kind *messages.Kind) string {
	var unmet []string
	device := l.Node.Devices[d]
	if features := gpu.Feature(kind.Needs &^ device.Features); features != 0 {
		unmet = append(unmet, fmt.Sprint("lacks ", features))
	}
	free := device.Memory // until the first renewal says otherwise
	if d < len(l.Load.Free) {
		free = l.Load.Free[d]
	}
	if free < kind.Memory {
		unmet = append(unmet, fmt.Sprintf("has %d bytes of free memory and not %d", free, kind.Memory))
	}
	if len(kind.Labels) > 0 {
		for _, name := range slices.Sorted(maps.Keys(kind.Labels)) {
			if value, has := l.Node.Labels[name]; !has || value != kind.Labels[name] {
				unmet = append(unmet, fmt.Sprintf("lacks the label %s=%s", name, kind.Labels[name]))
			}
		}
	}
	return strings.Join(unmet, " and ")
}

// rank orders devices, least first. The counts come from the transaction that
// places the shard, so a burst of first uses spreads as evenly as a trickle.
func rank(l *store.Lease, kind, device string) [4]int {
	shunned := 0
	if l.Load.Draining {
		shunned = 2
	} else if l.Load.Backlog >= overload {
		shunned = 1
	}
	ofKind, all := count(l, kind, device)
	return [4]int{shunned, ofKind, all, l.Load.Backlog}
}

// count returns a device's shards of one kind, and of all kinds.
func count(l *store.Lease, kind, device string) (ofKind, all int) {
	for _, h := range l.Holdings {
		if h.Device != device {
			continue
		}
		all += h.Shards
		if h.Kind == kind {
			ofKind += h.Shards
		}
	}
	return ofKind, all
}
