// Package jobs spreads a kernel over all the devices of a cluster.
//
// A job cuts the indexes from 0 to n into chunks. [Map] runs a kernel over each
// chunk of a slice. [Each] and [Reduce] call a function of yours for each [Chunk],
// which launches kernels on it as it would on a local device:
//
//	total, err := jobs.Reduce(ctx, node, n, func(ctx context.Context, c jobs.Chunk) (int64, error) {
//		hits := make([]int64, 1)
//		err := c.Run(ctx, DartsMsg{Over: kernels.Range(c.Len()), First: c.From, Hits: memory.Host(hits)})
//		return hits[0], err
//	}, func(a, b int64) int64 { return a + b })
//
// Each launch goes to a device that has room, so the fast do more. If its node dies
// or is slow it runs again elsewhere, and only one result is kept. Chunk bounds and
// the order of reduction depend on n and [ChunkSize] alone, so a job gives the same
// bits on any number of nodes.
//
// Kernels travel as source, so the nodes need none of your code. A job lives in
// the process that started it, and ends when its context does.
package jobs

import (
	"context"
	"errors"
	"fmt"

	"github.com/granary/granary/grains"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/remote/schedule"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// maxResult bounds the bytes of the slice that Map makes.
const maxResult = 1 << 38

// Each calls work once for each chunk of the indexes from 0 to n, and returns when
// all have. The calls run in this process, several at once. The first error ends
// the context of the others, and is returned in a *ChunkError; a panic is raised
// again in the caller.
//
// from is a node, a client or a handler's context.
func Each(ctx context.Context, from grains.Caller, n int, work func(context.Context, Chunk) error, options ...Option) error {
	p, err := newPlan(n, options)
	if err != nil {
		return err
	}
	if work == nil {
		return errNoFunction
	}
	return coordinate(ctx, from, p, func(ctx context.Context, c Chunk) (func(), error) { return func() {}, work(ctx, c) })
}

var errNoFunction = errors.New("a function that the job needs is nil")

// Reduce is [Each] for work that gives a value, and combines those into one.
// For n = 0 that is the zero R.
//
// Neighbouring chunks are combined, then neighbouring pairs, and so on, with the
// lower on the left. So combine should be associative, but for rounding, and need
// not commute. It runs on the caller's goroutine, and may reuse its arguments.
func Reduce[R any](ctx context.Context, from grains.Caller, n int, work func(context.Context, Chunk) (R, error), combine func(a, b R) R, options ...Option) (R, error) {
	var whole, zero R
	p, err := newPlan(n, options)
	if err != nil {
		return zero, err
	}
	if work == nil || combine == nil {
		return zero, errNoFunction
	}
	tree := schedule.NewTree(p.chunks(), combine)
	err = coordinate(ctx, from, p, func(ctx context.Context, c Chunk) (func(), error) {
		part, err := work(ctx, c)
		return func() { whole, _ = tree.Add(c.Index, part) }, err
	})
	if err != nil {
		return zero, err
	}
	return whole, nil
}

// Map returns an element for each of data. For each chunk, message returns the
// launch that fills out from in, which both have c.Len() elements. It is called
// as [Each] calls work.
func Map[In, Out any](ctx context.Context, from grains.Caller, data []In, message func(c Chunk, in memory.Slice[In], out memory.Slice[Out]) kernels.Message, options ...Option) ([]Out, error) {
	p, err := newPlan(len(data), options)
	if err != nil {
		return nil, err
	}
	if message == nil {
		return nil, errNoFunction
	}
	if size := pool.SizeOf[Out](); size > 0 && len(data) > maxResult/size {
		return nil, fmt.Errorf("%w: a result of %d elements of %d bytes is over the limit of %d bytes: use Each, and store each chunk's as it comes", messages.ErrTooLarge, len(data), size, maxResult)
	}
	results := make([]Out, len(data))
	err = coordinate(ctx, from, p, func(ctx context.Context, c Chunk) (func(), error) {
		return func() {}, c.Run(ctx, message(c, memory.Host(data[c.From:c.To]), memory.Host(results[c.From:c.To])))
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}
