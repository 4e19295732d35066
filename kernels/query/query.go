// Package query chains map, filter, order-by, group-by, join and reduce over rows on
// a device, with element functions (//granary:func) for the work on each row.
//
// A [Query] only describes its rows. [Query.Collect] computes them, or [Query.Into]
// returns the message that does. Rows stay on the device between steps, and element
// functions that follow one another run as one kernel.
package query

import (
	"context"
	"fmt"
	"sync"

	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A Query is rows of type T that have yet to be computed. It never changes, and each
// use computes it anew.
type Query[T any] struct {
	// bind declares the slices that the query reads, and returns how to compute it.
	bind func(script.Script) func(*script.Run) column[T]
}

// From returns the query of some rows, which it never writes.
func From[T any](rows memory.Slice[T]) Query[T] {
	return Query[T]{func(s script.Script) func(*script.Run) column[T] {
		arg := script.In(s, "rows", rows)
		return func(r *script.Run) column[T] { return column[T]{n: arg.Len(), rows: arg.On(r), release: func() {}} }
	}}
}

func (q Query[T]) declare(s script.Script) func(*script.Run) column[T] {
	if q.bind == nil {
		s.Refuse("a query is not set; start it with From")
		return nil
	}
	return q.bind(s)
}

// then returns the query that takes one more step.
func then[T, U any](q Query[T], step func(*script.Run, column[T]) column[U]) Query[U] {
	return Query[U]{func(s script.Script) func(*script.Run) column[U] {
		rows := q.declare(s)
		return func(r *script.Run) column[U] { return step(r, rows(r)) }
	}}
}

// A message is a script that describes itself.
type message func(script.Script)

func (m message) BindLaunch(l *kernels.Launch) { m(script.Begin(l, "query")) }

// Collect computes the rows and returns them.
func (q Query[T]) Collect(ctx context.Context, device kernels.Runner) (rows []T, err error) {
	// A job may run the body on two devices at once, and stop the slower.
	var mu sync.Mutex
	err = device.Run(ctx, message(func(s script.Script) {
		compute := q.declare(s)
		s.Body(func(r *script.Run) error {
			own, err := script.Read[T](r, compute(r).computed(r).rows)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				rows = own
			}
			return err
		})
	}))
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// Into returns the message that puts the rows at the start of dst, and their number
// in count[0]. If they do not fit it fails with kernels.ErrMessage, and writes neither.
func (q Query[T]) Into(dst memory.Slice[T], count memory.Slice[int]) kernels.Message {
	return message(func(s script.Script) {
		compute, dst, count := q.declare(s), script.InOut(s, "dst", dst), script.Out(s, "count", count)
		if count.Len() != 1 {
			s.Refuse("count has %d elements; give it one", count.Len())
		}
		s.Body(func(r *script.Run) error {
			c := compute(r).computed(r)
			if c.n > dst.Len() {
				return fmt.Errorf("%w: there are %d rows, and dst has room for %d", kernels.ErrMessage, c.n, dst.Len())
			}
			script.Copy[T](r, dst.On(r).Sub(0, c.n), c.rows)
			script.Fill[int](r, count.On(r), c.n)
			return nil
		})
	})
}
