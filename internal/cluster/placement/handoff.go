package placement

import "github.com/granary/granary/cluster/store"

// Successor returns where one of the asker's shards of a kind would go if it were
// given up, or the reason why nowhere else would do.
func Successor(v store.View, r Request, device string) (store.Change, error) {
	r.leaving = device
	return choose(v, r, false)
}

// Surplus reports whether a shard of a kind should leave one of the asker's
// devices: the device is failing, or has two more of the kind than the shard's
// successor. A difference of one would only change sides.
func Surplus(v store.View, r Request, device string) bool {
	asker := Find(v, r.Asker)
	successor, err := Successor(v, r, device)
	if err != nil || !Member(v, asker) {
		return false
	}
	if Failing(asker, device) {
		return true
	}
	to := Find(v, successor.Owner)
	here, _ := count(asker, r.Kind, device)
	there, _ := count(to, r.Kind, successor.Device)
	return here-there >= 2 && to.Load.Backlog < overload
}

// Failing reports whether a lease's node has said that a device is failing or lost.
func Failing(l *store.Lease, device string) bool {
	for i, d := range l.Node.Devices {
		if d.Id == device {
			return l.Load.DevicesOut>>i&1 != 0
		}
	}
	return false
}

// HandOver gives the view's shard, which the asker has stopped serving, to its
// successor, or frees it if there is none. It does nothing unless the asker still has
// the shard at that epoch, so it may be repeated when its outcome is in doubt.
func HandOver(v store.View, r Request, epoch int64) store.Change {
	if v.Shard.Owner != r.Asker || v.Shard.Epoch != epoch {
		return store.Change{}
	}
	change, _ := Successor(v, r, v.Shard.Device) // the shard's next use reports the error
	change.Vacate = true
	return change
}
