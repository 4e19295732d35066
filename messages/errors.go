// Package messages holds the errors that a call to a grain can return. It also
// has [Node], the description of a node that a store keeps with its lease.
//
// Every error from a call matches, by [errors.Is], exactly one of the three
// classes [ErrNotDelivered], [ErrOutcomeUnknown] and [ErrGrain]. It also matches
// its cause: one of the other errors here, a context's error, or a sentinel that
// the grain's handler returned, on whichever node that ran.
package messages

import "errors"

//go:generate go run ../internal/tools/protogen

// The classes.
var (
	// ErrNotDelivered means that the handler did not run and never will, so the
	// call is safe to repeat. Where repeating can help, that was already done
	// until the context ended.
	ErrNotDelivered = errors.New("not delivered")
	// ErrOutcomeUnknown means that the handler ran once or not at all: the
	// context ended, or the owner was lost, after the call was sent.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrGrain means that the grain itself failed the call. Its own failed calls
	// to other grains have this class too, whatever class they had for it.
	ErrGrain = errors.New("grain failed")
)

// The causes that come from Granary.
var (
	// ErrUnknownKind means that no live node implements the kind.
	ErrUnknownKind = errors.New("unknown kind")
	// ErrUnknownMethod means that the owner's implementation lacks the method.
	ErrUnknownMethod = errors.New("unknown method")
	// ErrUnmetNeed means that no node with the kind has a device that suits it.
	ErrUnmetNeed = errors.New("unmet need")
	// ErrBadMessage means that a message cannot be encoded or decoded, or that
	// caller and owner declare the kind or the method differently.
	ErrBadMessage = errors.New("bad message")
	// ErrTooLarge means that a key, a message or a chain of calls is over its limit.
	ErrTooLarge = errors.New("too large")
	// ErrFull means that a mailbox, or a node's table of activations, has no room.
	ErrFull = errors.New("no room")
	// ErrCycle means that the call would wait for a grain that is waiting for it.
	ErrCycle = errors.New("call cycle")
	// ErrPanic means that the grain's code panicked.
	ErrPanic = errors.New("panic")
	// ErrNotSaved means that a grain's state could not be saved, or that the store
	// did not confirm it. The grain starts again from what the store holds.
	ErrNotSaved = errors.New("state not saved")
	// ErrBadState means that what a grain saved does not decode. It is left as it is.
	ErrBadState = errors.New("bad saved state")
	// ErrMissed means that a subscription may have missed messages of its topic.
	ErrMissed = errors.New("missed messages")
	// ErrNodeLost means that the one node that could answer has died, closed or
	// gone out of reach. The error also matches gpu.ErrDeviceLost.
	ErrNodeLost = errors.New("node lost")
	// ErrClosed means that the node or client is closing or closed.
	ErrClosed = errors.New("closed")
)
