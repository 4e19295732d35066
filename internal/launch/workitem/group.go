package workitem

import (
	"iter"
	"sync/atomic"
)

// A group runs its work-items as coroutines, each up to its next barrier and in
// index order. One runs at a time, so a run is repeatable and needs no locks.
type group struct {
	body    Body
	members []*member
	slots   int   // the declared size
	values  []any // made by Shared since the last barrier
	// abort is raised inside the members that wait at a barrier, to unwind them.
	abort any
	fault *Fault
}

// A member is one coroutine. It serves the same rank of one group after another.
type member struct {
	Item
	resume func() (waiting, alive bool)
	end    func()
}

// abandoned unwinds a work-item whose group has faulted or been stopped.
type abandoned struct{}

// misuse is a group operation that the work-items did not make together.
type misuse string

// RunGroups is RunItems for a span of groups of the given shape.
func RunGroups(body Body, shape [3]int, s Span) (done bool, fault *Fault) {
	g := &group{body: body, slots: shape[0] * shape[1] * shape[2]}
	defer func() {
		g.abort = abandoned{}
		for _, m := range g.members {
			m.end()
		}
	}()
	counts := Groups(s.Size, shape)
	for unit := s.Begin; unit < s.End; unit++ {
		if !g.run(g.place(Unflatten(unit, counts), shape, s.Size), s.Stop) {
			return false, g.fault
		}
	}
	return true, nil
}

// place puts members at the work-items of one group, which is smaller than its
// shape at the edge of the range.
func (g *group) place(at, shape, size [3]int) []*member {
	var extent [3]int
	for d := range extent {
		extent[d] = min(shape[d], size[d]-at[d]*shape[d])
	}
	n := extent[0] * extent[1] * extent[2]
	for len(g.members) < n {
		g.members = append(g.members, g.newMember())
	}
	for rank, m := range g.members[:n] {
		m.Size, m.Group, m.Local, m.Rank, m.GroupLen = size, at, Unflatten(rank, extent), rank, n
		for d := range m.Index {
			m.Index[d] = at[d]*shape[d] + m.Local[d]
		}
	}
	return g.members[:n]
}

func (g *group) newMember() *member {
	m := &member{Item: Item{group: g}}
	m.resume, m.end = iter.Pull(func(yield func(bool) bool) {
		// The stack that names the line is gone once a panic leaves the coroutine.
		defer func() {
			if reason := recover(); reason != nil && reason != (abandoned{}) {
				g.fault = explain(reason, &m.Item)
			}
		}()
		m.yield = yield
		for more := true; more; more = yield(false) {
			g.body(Handle{&m.Item})
		}
	})
	return m
}

// run reports whether every member ran to its end.
func (g *group) run(members []*member, stop *int32) bool {
	for {
		clear(g.values)
		g.values = g.values[:0]
		var first *member // of those at the barrier
		waiters := 0
		for _, m := range members {
			if atomic.LoadInt32(stop) != 0 {
				return false
			}
			m.shared = 0
			waiting, alive := m.resume()
			if !alive {
				return false
			}
			if waiting {
				if waiters++; first == nil {
					first = m
				}
			}
		}
		if waiters == 0 {
			return true
		}
		if waiters < len(members) {
			g.abort = misuse("some work-items of the group returned without reaching this barrier")
			first.resume()
			return false
		}
	}
}

// Barrier returns when all work-items of the group have called it.
func (it *Item) Barrier() {
	if g := it.group; g != nil && (!it.yield(true) || g.abort != nil) {
		panic(g.abort)
	}
}

// Slots returns the declared size of the item's group.
func (it *Item) Slots() int {
	if it.group == nil {
		return 1
	}
	return it.group.slots
}

// Shared returns the group's next value, which the first work-item to ask for
// it makes.
func Shared[V any](it *Item, fresh func() V) V {
	g := it.group
	if g == nil {
		return fresh()
	}
	if it.shared == len(g.values) {
		g.values = append(g.values, fresh())
	}
	v, ok := g.values[it.shared].(V)
	if !ok {
		panic(misuse("the work-items of the group did not all ask for this shared value"))
	}
	it.shared++
	return v
}
