package driver

import (
	"time"
	"unsafe"
)

// A Stream runs its work in order.
type Stream uintptr

// An Event marks a place in a stream.
type Event uintptr

// NewStream returns a stream that does not wait for the null stream, which
// another library in the process may use.
func (l *Library) NewStream() (s Stream, err error) {
	err = l.call(l.streamCreate, uintptr(unsafe.Pointer(&s)), streamNonBlocking)
	return s, err
}

// CloseStream destroys a stream.
func (l *Library) CloseStream(s Stream) error { return l.call(l.streamDestroy, uintptr(s)) }

// Done reports whether all of a stream's work has ended. Until a stream is asked,
// the driver need not start that work.
func (l *Library) Done(s Stream) (bool, error) {
	code := l.streamQuery.Call(uintptr(s))
	if Result(code) == NotReady {
		return false, nil
	}
	return Result(code) == Success, l.check(l.streamQuery, code)
}

// Wait returns when all of a stream's work has ended. The thread may spin meanwhile.
func (l *Library) Wait(s Stream) error { return l.call(l.streamWait, uintptr(s)) }

// NewEvent returns an event.
func (l *Library) NewEvent(flags EventFlags) (e Event, err error) {
	err = l.call(l.eventCreate, uintptr(unsafe.Pointer(&e)), uintptr(flags))
	return e, err
}

// CloseEvent destroys an event.
func (l *Library) CloseEvent(e Event) error { return l.call(l.eventDestroy, uintptr(e)) }

// Record enqueues an event.
func (l *Library) Record(s Stream, e Event) error {
	return l.call(l.eventRecord, uintptr(e), uintptr(s))
}

// WaitEvent returns when the stream has reached the event.
func (l *Library) WaitEvent(e Event) error { return l.call(l.eventWait, uintptr(e)) }

// Elapsed returns the time between two timing events that have been reached.
func (l *Library) Elapsed(start, end Event) (time.Duration, error) {
	var milliseconds float32
	err := l.call(l.eventElapsed, uintptr(unsafe.Pointer(&milliseconds)), uintptr(start), uintptr(end))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
