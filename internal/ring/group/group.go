// Package group sorts the messages of a round by lane, on the device. It is written in the
// kernel language, so every back end has it.
package group

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
)

//go:generate go tool kernelgen

// Keys is the message that does a grouping.
type Keys ring.Grouping

// BindLaunch implements kernels.Message.
func (k Keys) BindLaunch(l *kernels.Launch) {
	s := script.Begin(l, "sorting a batch by key")
	keys := script.In[uint64](s, "keys", script.Of[uint64](k.Keys))
	order := script.Out[uint32](s, "order", script.Of[uint32](k.Order))
	starts := script.Out[uint32](s, "starts", script.Of[uint32](k.Starts))
	s.Body(func(r *script.Run) error {
		lanes := script.Scratch[uint16](r, order.Len())
		r.Launch(ringLanesMsg{
			Over: kernels.Range(order.Len()), Seed: k.Seed, Count: uint64(k.Lanes), Words: k.Words, Strings: k.Strings,
			Keys: keys.On(r), Lanes: lanes, Order: order.On(r),
		})
		r.Launch(std.SortByKey[uint16, uint32](lanes, order.On(r)))
		r.Launch(ringStartsMsg{Over: kernels.Range(starts.Len()), Lanes: lanes, Starts: starts.On(r)})
		return nil
	})
}
