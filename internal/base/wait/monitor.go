package wait

import (
	"context"
	"sync"
)

// A Monitor is a mutex with a condition, on which one can wait with a context. Its
// own methods are called with the mutex held.
type Monitor struct {
	sync.Mutex
	changed chan struct{} // nil if nobody waits
}

// Signal wakes all who wait.
func (m *Monitor) Signal() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// Changed returns a channel that the next Signal closes.
func (m *Monitor) Changed() <-chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// Until returns nil once a condition holds. It unlocks the mutex while it waits.
func (m *Monitor) Until(ctx context.Context, holds func() bool) error {
	for !holds() {
		if err := ctx.Err(); err != nil {
			return err
		}
		changed := m.Changed()
		m.Unlock()
		_, _ = For(ctx, changed) // the condition comes before the error
		m.Lock()
	}
	return nil
}
