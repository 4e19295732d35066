package actor

import "sync"

const (
	// maxIdleWorkers bounds the goroutines kept warm between messages.
	maxIdleWorkers = 256
	// throughput is how many messages a mailbox runs before it yields the CPU.
	throughput = 300
)

// A dispatcher runs mailboxes on warm workers. Protoactor's own starts a
// goroutine each time a mailbox wakes, and growing that fresh stack costs more
// than the rest of a short call.
//
// Whenever a mailbox is waiting, one worker is on its way that is not inside any
// handler, and it calls the next before it enters one. So the pool grows for as
// long as handlers block and nobody starves, while a burst of short messages is
// run by one or two workers with no switch of goroutine between them.
type dispatcher struct {
	mu      sync.Mutex
	ready   []func()        // mailboxes with work
	first   int             // the index of the oldest
	called  bool            // a worker is on its way
	idle    []chan struct{} // a stack, so that the warmest worker goes first
	retired bool
	running sync.WaitGroup
}

func (d *dispatcher) Throughput() int { return throughput }

func (d *dispatcher) Schedule(mailbox func()) {
	d.mu.Lock()
	if d.first > 0 && d.first >= len(d.ready)/2 { // the front half is spent
		n := copy(d.ready, d.ready[d.first:])
		clear(d.ready[n:])
		d.ready, d.first = d.ready[:n], 0
	}
	d.ready = append(d.ready, mailbox)
	d.callAndUnlock()
}

func (d *dispatcher) callAndUnlock() {
	if d.called || d.first == len(d.ready) {
		d.mu.Unlock()
		return
	}
	d.called = true
	if n := len(d.idle) - 1; n >= 0 {
		wake := d.idle[n]
		d.idle = d.idle[:n]
		d.mu.Unlock()
		wake <- struct{}{}
		return
	}
	d.running.Add(1)
	d.mu.Unlock()
	go d.work()
}

func (d *dispatcher) work() {
	var mailbox func()
	defer func() {
		if mailbox != nil {
			// A handler called runtime.Goexit, as testing.T.Fatal does. Its
			// mailbox still counts as running and nobody else will resume it.
			d.Schedule(mailbox)
		}
		d.running.Done()
	}()
	wake := make(chan struct{}, 1)
	for woken := true; woken; _, woken = <-wake {
		d.mu.Lock()
		d.called = false
		for d.first < len(d.ready) {
			mailbox, d.ready[d.first] = d.ready[d.first], nil
			d.first++
			d.callAndUnlock()
			mailbox()
			mailbox = nil
			d.mu.Lock()
		}
		if d.retired || len(d.idle) >= maxIdleWorkers {
			d.mu.Unlock()
			return
		}
		d.idle = append(d.idle, wake)
		d.mu.Unlock()
	}
}

// retire ends the idle workers, and each busy one when nothing is left to run.
func (d *dispatcher) retire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.retired = true
	for _, wake := range d.idle {
		close(wake)
	}
	d.idle = nil
}

func (d *dispatcher) wait() { d.running.Wait() }
