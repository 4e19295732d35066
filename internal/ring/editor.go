package ring

import "context"

// An editor gives device-only memory to one user at a time. The host reaches that
// memory only while the kernel is parked.
type editor struct {
	life    *life
	queues  *queues
	runners *runners
	// lock is held during an edit. It guards the kernel's arguments, the contents of
	// device-only memory, and changes to the tables' sizes.
	lock chan struct{}
}

// edit runs f with the kernel parked and device-only memory to itself.
func (ed *editor) edit(ctx context.Context, f func() error) error {
	if err := ed.life.Acquire(ctx, ed.lock); err != nil {
		return err
	}
	defer func() { <-ed.lock }()
	return ed.runners.whileParked(ctx, f)
}

// editDrained is edit at a moment when no message is in flight. Senders wait meanwhile.
func (ed *editor) editDrained(ctx context.Context, f func() error) error {
	return ed.queues.gated(ctx, func() error {
		if err := ed.queues.drain(ctx); err != nil {
			return err
		}
		return ed.edit(ctx, f)
	})
}

// close waits for the last edit and the last launch of an engine that has ended.
func (ed *editor) close() {
	ed.lock <- struct{}{}
	ed.runners.awaitParked()
}
