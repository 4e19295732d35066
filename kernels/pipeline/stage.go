package pipeline

import (
	"fmt"
	"iter"
	"slices"

	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	_ "github.com/granary/granary/kernels/kmath" // compiled kernels call it in place of package math
)

// A stage is a message, or a branch or loop around others. It never changes.
type stage struct {
	name string
	form form
	// call is a message as it was bound, with placeholders for arrays.
	call launch.Call
	// accesses has the slices of the call that are not empty, or the condition.
	accesses []access
	rounds   int
	bodies   [][]*stage
}

type form uint8

const (
	message form = iota
	branch
	until
	repeat
)

// An access is what a stage does to a part of a store.
type access struct {
	store  *store
	region pool.Region
	// arg is its place in the call.
	arg           int
	read, written bool
	// covered is set if every element is written, and none is read before.
	covered bool
}

func (a access) overlaps(other access) bool { return a.region.Overlaps(&other.region) }

func (a access) conflicts(other access) bool {
	return (a.written || other.written) && a.overlaps(other)
}

// all yields the stages and all that lie within them.
func all(stages ...*stage) iter.Seq[*stage] {
	return func(yield func(*stage) bool) {
		for todo := slices.Clone(stages); len(todo) > 0; todo = append(todo[1:], slices.Concat(todo[0].bodies...)...) {
			if !yield(todo[0]) {
				return
			}
		}
	}
}

// accessesOf returns the accesses of the stages and of all that lie within them.
func accessesOf(stages ...*stage) (list []access) {
	for s := range all(stages...) {
		list = append(list, s.accesses...)
	}
	return list
}

// capture binds a message, and learns from its kernel what it does to each slice.
func (b *Builder) capture(s *stage, m kernels.Message) error {
	if m == nil {
		return fmt.Errorf("%w: it is nil", kernels.ErrMessage)
	}
	var sealed launch.Sealed
	m.BindLaunch((*kernels.Launch)(&sealed))
	s.call = *sealed.Call()
	err := s.call.Err
	for i := 0; err == nil && i < max(1, len(s.call.Args)); i++ {
		var a access
		var name string
		if a, name, err = describe(&s.call, i); err == nil && a.region.Len > 0 && a.region.Bytes > 0 {
			err = b.use(s, a, name)
		} else if err == nil && a.region.Block.IsPlaceholder() {
			s.call.Args[i] = pool.Region{Len: a.region.Len}
		}
	}
	return script.Named(&s.call, err)
}

// describe returns the access and the name of the ith argument, if there is one.
func describe(c *launch.Call, i int) (a access, name string, err error) {
	if a.arg = i; i < len(c.Args) {
		a.region = c.Args[i]
	}
	switch k := c.Kernel.(type) {
	case *launch.Script:
		if a.region.Len > 0 {
			p := k.Params[i]
			name, a.read, a.written, a.covered = p.Name, p.Read, p.Written, p.Written && !p.Read
		}
		return a, name, nil
	case *launch.Source:
		a.read, a.written = true, a.region.Len > 0 && k.Code.Params[i].Written
		return a, fmt.Sprint("argument", i+1), nil
	}
	k, err := program.Compiled(c.Kernel)
	if err != nil || i >= len(k.Params) || !k.Params[i].Slice {
		return a, "", err
	}
	p, runs := k.Params[i], min(c.Size[0], c.Size[1], c.Size[2]) > 0
	if runs && k.Reaches(i) && c.Size[0] > a.region.Len {
		return a, "", fmt.Errorf("%w: %s has %d elements, and each of %d work-items needs its own", kernels.ErrMessage, p.Name, a.region.Len, c.Size[0])
	}
	a.read, a.written = p.Read, p.Written
	a.covered = runs && c.Size[0] == a.region.Len && (k.Covers(i) || k.Fusion != nil && !p.Read && p.Written)
	return a, p.Name, nil
}

// use adds an access to a stage, once it has found the store.
func (b *Builder) use(s *stage, a access, name string) error {
	if block := a.region.Block; block.IsPlaceholder() {
		if a.store = b.arrays[block]; a.store == nil {
			return fmt.Errorf("%w: %s is an array of another pipeline; pass data between pipelines in a buffer or a Param", kernels.ErrMessage, name)
		}
	} else if i := slices.IndexFunc(b.stores, func(o *store) bool { return same(o.region, a.region) }); i >= 0 {
		a.store = b.stores[i]
	} else {
		a.store = b.addStore(s.name+"."+name, fixed, a.region)
	}
	s.accesses = append(s.accesses, a)
	return nil
}

func same(a, b pool.Region) bool { return a.Overlaps(&b) && a.Is(&b) && a.Len == b.Len }
