// Package grad differentiates several launches as one: kernels, pipelines and operations of package std.
//
//	tape := grad.Tape{std.MatMul(scores, x, w), LossMsg{Over: rows, Scores: scores, Losses: losses}, std.Sum(loss, losses)}
//	err := device.Run(ctx, tape.Reverse(grad.Of(loss, one), grad.By(w.Values, gradient)))
//
// For one kernel, write //granary:kernel grad and use the messages that kernelgen then writes.
package grad

import (
	"slices"

	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/launch/gradient"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// A Tape is messages that run in order, and pass their results on in slices. Its kernels need no directive of their own.
type Tape []kernels.Message

// A Pair is a slice that a tape's steps use, and one of the same length that shares no memory with theirs.
type Pair struct{ pair gradient.Pair }

// Of says that the derivative is of what a slice holds after the last step. In reverse mode d gives
// the weights of its floats, and in forward mode d takes their derivatives.
func Of[T any](slice, d memory.Slice[T]) Pair { return pairOf(false, slice, d) }

// By says that the derivative is by what a slice holds before the first step. In reverse mode d takes
// the gradient, and in forward mode d gives the direction.
func By[T any](slice, d memory.Slice[T]) Pair { return pairOf(true, slice, d) }

func pairOf[T any](by bool, slice, d memory.Slice[T]) Pair {
	if script.Unset(slice) || script.Unset(d) {
		return Pair{gradient.Pair{Unset: true}}
	}
	return Pair{gradient.Pair{By: by, Slice: pool.RegionOf[T](slice), Shadow: pool.RegionOf[T](d)}}
}

// Reverse returns the message that runs the steps, and finds the gradient of the weighted sum
// of the pairs from [Of] by each pair from [By].
func (t Tape) Reverse(pairs ...Pair) kernels.Message { return t.message(derive.Reverse, pairs) }

// Forward returns the message that runs the steps, and finds how each pair from [Of] changes as
// those from [By] move in their directions.
func (t Tape) Forward(pairs ...Pair) kernels.Message { return t.message(derive.Forward, pairs) }

func (t Tape) message(mode derive.Mode, pairs []Pair) kernels.Message {
	m := gradient.Tape{Steps: slices.Clone(t), Mode: mode}
	for _, p := range pairs {
		m.Pairs = append(m.Pairs, p.pair)
	}
	return m
}
