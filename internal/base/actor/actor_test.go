package actor

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// diary writes down every call that it gets.
type diary struct {
	directive Directive
	gate      chan struct{}
	events    []string
}

func (d *diary) note(s string)        { d.events = append(d.events, s) }
func (d *diary) Started(*Ref[string]) { <-d.gate; d.note("started") }
func (d *diary) Restarting()          { d.note("restarting"); panic("in a hook") }
func (d *diary) Dropped(m string)     { d.note("dropped " + m) }
func (d *diary) Stopped()             { d.note("stopped") }
func (d *diary) Failed(f Failure) Directive {
	d.note("failed " + f.Reason.(string))
	return d.directive
}

func (d *diary) Receive(m string) {
	switch m {
	case "panic":
		panic("boom")
	case "exit":
		runtime.Goexit()
	}
	d.note(m)
}

type function struct {
	Defaults[int]
	receive func(int)
}

func (f function) Receive(m int) { f.receive(m) }

func spawn[M any](t *testing.T, s *System, b Behavior[M]) *Ref[M] {
	t.Helper()
	r, err := Spawn(s, b)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func mustClose(t *testing.T, s *System) {
	t.Helper()
	if err := s.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestLifecycle(t *testing.T) {
	for _, c := range []struct {
		directive  Directive
		send, want string
	}{
		{Stop, "a b", "started,a,b,stopped"},
		{Stop, "a exit b", "started,a,b,stopped"},
		{Stop, "a panic b", "started,a,failed boom,dropped b,stopped"},
		{Restart, "a panic b", "started,a,failed boom,restarting,started,b,stopped"},
	} {
		s := NewSystem(nil)
		d := &diary{directive: c.directive, gate: make(chan struct{})}
		r := spawn[string](t, s, d)
		for m := range strings.FieldsSeq(c.send) {
			r.Send(m)
		}
		close(d.gate)
		mustClose(t, s)
		mustClose(t, s)
		<-r.Done()
		if got := strings.Join(d.events, ","); got != c.want {
			t.Errorf("after %q: got %s, want %s", c.send, got, c.want)
		}
		if _, err := Spawn[string](s, d); r.Send("late") || !errors.Is(err, ErrClosed) {
			t.Errorf("a closed system took more work (Spawn: %v)", err)
		}
	}
}

func TestNoAcceptedMessageIsLostToStop(t *testing.T) {
	s := NewSystem(nil)
	var accepted, received atomic.Int64
	var senders sync.WaitGroup
	for range 200 {
		r := spawn[int](t, s, function{receive: func(int) { received.Add(1) }})
		senders.Go(func() {
			for i := 0; i < 100 && r.Send(i); i++ {
				accepted.Add(1)
			}
		})
		senders.Go(r.Stop)
	}
	senders.Wait()
	mustClose(t, s)
	if accepted.Load() != received.Load() {
		t.Errorf("accepted %d, received %d", accepted.Load(), received.Load())
	}
}

func TestBlockedHandlersStarveNobody(t *testing.T) {
	const n = 2 * maxIdleWorkers
	s := NewSystem(nil)
	var entered sync.WaitGroup
	entered.Add(n)
	release := make(chan struct{})
	for range n {
		spawn[int](t, s, function{receive: func(int) { entered.Done(); <-release }}).Send(1)
	}
	entered.Wait()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Close(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("Close with handlers blocked: %v", err)
	}
	close(release)
	mustClose(t, s)
}

func TestLogsLeaveMessagesOut(t *testing.T) {
	var out bytes.Buffer
	slog.New(discreet{slog.NewTextHandler(&out, nil)}).Error("dead letter", "message", "secret")
	if got := out.String(); strings.Contains(got, "secret") || !strings.Contains(got, "type=string") {
		t.Errorf("logged %q", got)
	}
}
