// Package fault gives each failed call its class, in a form that means the same
// after crossing the network as before.
package fault

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/messages"
)

const (
	maxText   = 16 << 10 // bytes of an error's text that travel
	maxCauses = 64       // wrapped errors that stay recognisable
)

// An Error is a failed call. It is immutable.
//
// It keeps no reference to its cause, only a hash of the type and text of each
// error in the cause's tree. So errors.Is finds a sentinel on any node with no
// registry, and a local call cannot come to rely on more than a remote one gets.
type Error struct{ wire *rpc.Failure }

// Refused is a call that was not delivered and that repeating cannot help.
func Refused(cause error) *Error {
	return classify(rpc.Failure_NOT_DELIVERED, rpc.Failure_NEVER, cause)
}

// Busy is a call that was not delivered and should be sent to the same owner again.
func Busy(cause error) *Error {
	return classify(rpc.Failure_NOT_DELIVERED, rpc.Failure_SAME_OWNER, cause)
}

// Moved is a call that was not delivered and should be sent again once its
// shard's owner has been looked up afresh.
func Moved(cause error) *Error {
	return classify(rpc.Failure_NOT_DELIVERED, rpc.Failure_FIND_OWNER, cause)
}

// Unknown is a call that may have run.
func Unknown(cause error) *Error {
	return classify(rpc.Failure_OUTCOME_UNKNOWN, rpc.Failure_NEVER, cause)
}

// Grain is a call that the grain failed.
func Grain(cause error) *Error {
	return classify(rpc.Failure_GRAIN, rpc.Failure_NEVER, cause)
}

// FromWire is the inverse of Wire.
func FromWire(f *rpc.Failure) *Error { return &Error{f} }

// Wire returns the form that travels. The caller must not change it.
func (e *Error) Wire() *rpc.Failure { return e.wire }

// Retry says whether and how the call may be repeated.
func (e *Error) Retry() rpc.Failure_Retry {
	if e.wire.Class != rpc.Failure_NOT_DELIVERED {
		return rpc.Failure_NEVER
	}
	return e.wire.Retry
}

// Cause returns the error without its class, to be wrapped in another.
func (e *Error) Cause() error { return classless{e} }

func (e *Error) Error() string {
	if e.wire.Class == rpc.Failure_GRAIN {
		return e.wire.Text
	}
	return e.class().Error() + ": " + e.wire.Text
}

// Is matches the error's one class, and each of its causes.
func (e *Error) Is(target error) bool {
	switch target {
	case messages.ErrNotDelivered, messages.ErrOutcomeUnknown, messages.ErrGrain:
		return target == e.class()
	}
	return slices.Contains(e.wire.Causes, mark(target))
}

func (e *Error) class() error {
	switch e.wire.Class {
	case rpc.Failure_NOT_DELIVERED:
		return messages.ErrNotDelivered
	case rpc.Failure_GRAIN:
		return messages.ErrGrain
	default:
		return messages.ErrOutcomeUnknown
	}
}

type classless struct{ of *Error }

func (c classless) Error() string { return c.of.wire.Text }
func (c classless) Unwrap() error { return c.of }

func classify(class rpc.Failure_Class, retry rpc.Failure_Retry, cause error) *Error {
	text := cause.Error()
	if len(text) > maxText {
		text = text[:maxText] + "..."
	}
	// Protobuf refuses a string that is not UTF-8.
	text = strings.ToValidUTF8(text, "\uFFFD")
	return &Error{&rpc.Failure{Class: class, Retry: retry, Text: text, Causes: marks(nil, cause)}}
}

func marks(found []uint64, err error) []uint64 {
	if err == nil || len(found) >= maxCauses {
		return found
	}
	switch err := err.(type) { //nolint:errorlint // this is the walk of the tree
	case *Error:
		found = append(found, err.wire.Causes...)
		return found[:min(len(found), maxCauses)]
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			found = marks(found, inner)
		}
	case interface{ Unwrap() error }:
		// Innermost first: if the limit is reached, it is the sentinels that matter.
		found = marks(found, err.Unwrap())
	}
	if len(found) < maxCauses {
		found = append(found, mark(err))
	}
	return found
}

func mark(err error) uint64 {
	return xxhash.Sum64String(fmt.Sprint(reflect.TypeOf(err), "\x00", err))
}

// OrNil returns e as an error that is nil if e is.
func (e *Error) OrNil() error {
	if e == nil {
		return nil
	}
	return e
}
