// Package signals keeps a C library from taking Go's signal handlers.
//
// PoCL and the LLVM inside it install their own for some fifteen signals. Simple
// programs survive that, but two goroutines that each recover from a nil pointer
// at the same moment kill the process.
package signals

import (
	"sync"
	"syscall"
	"time"
)

const (
	// classic signals are those below the real-time ones, which the C library uses.
	classic = 32
	// ignore is SIG_IGN, the greater of the two handlers that are no function.
	ignore = 1
	// patrol is the first pause between looks during a long call.
	patrol = time.Millisecond
)

// An action is Linux's struct sigaction.
type action struct{ handler, flags, restorer, mask uint64 }

var state struct {
	sync.Mutex
	guards int
	saved  [classic]action
}

// Guard notes the handlers, and puts back any that is replaced until the function
// that it returns is called. Guards may overlap.
func Guard() (end func()) {
	state.Lock()
	defer state.Unlock()
	if state.guards++; state.guards == 1 {
		for signal := 1; signal < classic; signal++ {
			state.saved[signal], _ = read(signal)
		}
	}
	// A compiler runs for seconds, and the rest of the program runs meanwhile.
	start, ended := time.Now(), false
	var timer *time.Timer
	timer = time.AfterFunc(patrol, func() {
		state.Lock()
		defer state.Unlock()
		if !ended {
			restore()
			timer.Reset(patrol + time.Since(start)/100)
		}
	})
	return func() {
		state.Lock()
		defer state.Unlock()
		restore()
		timer.Stop()
		ended = true
		state.guards--
	}
}

// restore leaves alone what package os/signal may have done meanwhile, which is
// to install Go's one handler or none.
func restore() {
	ours := state.saved[syscall.SIGSEGV].handler
	for signal := 1; signal < classic; signal++ {
		now, ok := read(signal)
		switch {
		case !ok:
		case now.handler == ours || now.handler <= ignore:
			state.saved[signal] = now
		case now != state.saved[signal]:
			write(signal, state.saved[signal])
		}
	}
}
