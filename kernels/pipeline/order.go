package pipeline

import (
	"fmt"
	"slices"
	"strings"
)

// needs returns, for each stage of a body, the indexes of those that must end before
// it starts. filled reports whether a store has contents from outside the body.
func needs(body []*stage, filled func(*store) bool) [][]int {
	accesses := make([][]access, len(body))
	for i, s := range body {
		accesses[i] = accessesOf(s)
	}
	before := make([][]int, len(body))
	for i := range body {
		for _, a := range accesses[i] {
			// A read that nothing has prepared waits for the first to write each part.
			early := !a.written && !filled(a.store) && !slices.ContainsFunc(accesses[:i+1], func(list []access) bool {
				return slices.ContainsFunc(list, func(o access) bool { return o.written && o.store == a.store })
			})
			var awaited []access
			for j := i + 1; j < len(body); j++ {
				if !early {
					if slices.ContainsFunc(accesses[j], a.conflicts) {
						before[j] = append(before[j], i)
					}
					continue
				}
				clashes := slices.DeleteFunc(slices.Clone(accesses[j]), func(o access) bool { return !a.conflicts(o) })
				switch {
				case len(clashes) == 0:
				case !slices.ContainsFunc(clashes, func(o access) bool { return slices.ContainsFunc(awaited, o.overlaps) }):
					before[i], awaited = append(before[i], j), append(awaited, clashes...)
				default:
					before[j] = append(before[j], i)
				}
			}
		}
	}
	return before
}

// schedule orders a body, and with fuse gathers the Map stages that can be one kernel.
func schedule(body []*stage, before [][]int, fuse bool) (groups [][]*stage, err error) {
	done := make([]bool, len(body))
	waits, next := make([]int, len(body)), make([][]int, len(body))
	for i := range body {
		for _, j := range before[i] {
			waits[i], next[j] = waits[i]+1, append(next[j], i)
		}
	}
	take := func(fits func(*stage) bool) *stage {
		for i, s := range body {
			if !done[i] && waits[i] == 0 && fits(s) {
				done[i] = true
				for _, j := range next[i] {
					waits[j]--
				}
				return s
			}
		}
		return nil
	}
	for slices.Contains(done, false) {
		// Other stages go first, so that as many Maps as can be are ready together.
		s := take(func(s *stage) bool { return !fuse || s.mapping() == nil })
		if s == nil {
			s = take(func(*stage) bool { return true })
		}
		if s == nil {
			return nil, cycle(body, before, done)
		}
		var group []*stage
		for ; s != nil; s = take(func(s *stage) bool { return fuse && joins(group, s) }) {
			group = append(group, s)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

// cycle follows what the remaining stages wait for until one comes up again.
func cycle(body []*stage, before [][]int, done []bool) error {
	var path []int
	at := slices.Index(done, false)
	for !slices.Contains(path, at) {
		path = append(path, at)
		at = before[at][slices.IndexFunc(before[at], func(j int) bool { return !done[j] })]
	}
	var names []string
	for _, i := range append(path[slices.Index(path, at):], at) {
		names = append(names, "stage "+body[i].name)
	}
	return fmt.Errorf("%w: %s; to feed a result back, give it a first value and use Until or Repeat", ErrCycle, strings.Join(names, " waits for "))
}
