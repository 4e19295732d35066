//go:build amd64 || arm64

package signals

import (
	"os"
	"os/signal"
	"syscall"
	"testing"
)

func TestOnlyAStrangersHandlerIsTakenAway(t *testing.T) {
	const taken, ignored = int(syscall.SIGUSR1), int(syscall.SIGUSR2)
	before, ok := read(taken)
	if !ok {
		t.Fatal("the handler cannot be read")
	}
	outer, inner := Guard(), Guard()
	stranger := before
	stranger.handler += 16
	write(taken, stranger)
	signal.Ignore(syscall.SIGUSR2)
	defer signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR2)
	late := Guard() // it must not take the stranger's for the one to keep
	outer()
	inner()
	write(taken, stranger)
	late()
	if after, _ := read(taken); after != before {
		t.Errorf("the handler is %+v, and was %+v", after, before)
	}
	if after, _ := read(ignored); after.handler != ignore {
		t.Errorf("signal.Ignore was undone: %+v", after)
	}
}
