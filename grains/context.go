package grains

import (
	"log/slog"
	"time"

	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/internal/grains/contract"
)

// A Context is a handler's view of its grain and its message. It is a
// context.Context, and a [Caller] for calls to other grains:
//
//	reply, err := Method.Call(c, c, key, request)
//
// It has the caller's deadline but not the caller's values. It ends when the
// caller gives up, when the node loses the grain, or when the handler returns.
type Context struct{ origin }

type origin = contract.Origin

// Key returns the grain's key.
func (c Context) Key() string { return c.turn().Key() }

// Node returns the name of the node that the grain is on.
func (c Context) Node() string { return c.turn().Node() }

// Device returns the grain's *actors.Device, which meets its kind's needs and stays the
// same for the whole activation. The buffers made on it are freed when the
// activation ends.
func (c Context) Device() *device.Device { return c.turn().Device() }

// Logger returns the node's logger, with the grain's kind and key attached.
func (c Context) Logger() *slog.Logger { return c.turn().Logger() }

// Await runs wait while a [Reentrant] grain takes other messages, and returns its
// error once the handler has the grain again. wait may block and call grains,
// this one too, but must not touch the state, which may have changed afterwards.
// If the activation was discarded meanwhile, the error says so.
func (c Context) Await(wait func() error) error { return c.turn().Await(wait) }

// Deadline returns the caller's deadline. A told message has none.
func (c Context) Deadline() (time.Time, bool) { return c.turn().Deadline() }

// Done is closed when the context ends.
func (c Context) Done() <-chan struct{} { return c.turn().Done() }

// Err says why the context ended, or is nil.
func (c Context) Err() error { return c.turn().Err() }

// Value implements context.Context.
func (c Context) Value(key any) any { return c.turn().Value(key) }

func (c Context) turn() contract.Turn { return contract.TurnOf(c.origin) }
