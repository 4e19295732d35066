package transport

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/messages"
)

func (s *site) await(t *testing.T, words string) {
	t.Helper()
	eventually(t, "the log has "+words, func() bool { return s.transcript.Count(words) > 0 })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatalf("never: %s", what)
		}
	}
}

// A site is a server with limits and a log of the test's choosing.
type site struct {
	*Server
	transcript testenv.Transcript
	address    string
	stop       func()
}

func open(t *testing.T, l limits, service Service, id *trust.Identity) *site {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &site{address: listener.Addr().String()}
	s.Server = l.serve(listener, "ours", service, s.transcript.Logger(), id)
	s.stop = sync.OnceFunc(s.Close)
	t.Cleanup(s.stop)
	return s
}

// A fountain is one grain. It answers method "pour" with a MiB, and echoes others.
type fountain struct {
	Service
	mailbox chan func()
	poured  atomic.Int64
}

func newFountain(t *testing.T) *fountain {
	f := &fountain{mailbox: make(chan func(), 1000)}
	t.Cleanup(func() { close(f.mailbox) })
	go func() {
		for turn := range f.mailbox {
			turn()
		}
	}()
	return f
}

var gush = make([]byte, 1<<20)

func (f *fountain) Serve(r *Request, to Replier) *fault.Error {
	id, pour, reply := r.ID, r.Method == "pour", bytes.Clone(r.Payload)
	to.Admitted(id, uncancellable{})
	f.mailbox <- func() {
		if pour {
			reply = gush
			defer f.poured.Add(1)
		}
		to.Reply(id, reply, nil)
	}
	return nil
}

// pourInto asks for n MiB on a stream that nobody reads.
func pourInto(t *testing.T, p *Peer, n int) grpc.ClientStream {
	t.Helper()
	stream, err := p.open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var batch frame
	for i := range n {
		batch.bytes = appendCall(batch.bytes, &Request{ID: uint64(i), Method: "pour"})
	}
	if err := stream.SendMsg(&batch); err != nil {
		t.Fatal(err)
	}
	return stream
}

// The stall limit is an hour, so nothing here is rescued by a cut.
func TestACallerThatReadsNothingHoldsUpNoGrain(t *testing.T) {
	const asked = 48
	f := newFountain(t)
	s := open(t, limits{time.Hour, maxSpill, maxSessions}, f, nil)
	stream := pourInto(t, dial(t, s.address), asked)
	eventually(t, "the grain has answered them all", func() bool { return f.poured.Load() == asked })
	if err := call(t.Context(), dial(t, s.address), "", []byte("another caller")); err != nil || s.spill.Load() == maxSpill {
		t.Errorf("%v, with %d bytes unspilt", err, s.spill.Load())
	}
	for next := uint64(0); next < asked; {
		var in frame
		if err := stream.RecvMsg(&in); err != nil {
			t.Fatal(err)
		}
		for batch := (fields{rest: in.bytes}); batch.next(); next++ {
			if id, payload, _, err := parseReply(batch.bytes); id != next || len(payload) != len(gush) || err != nil {
				t.Fatalf("reply %d has id %d and %d bytes: %v", next, id, len(payload), err)
			}
		}
	}
	if left := s.spill.Load(); left != maxSpill {
		t.Errorf("%d bytes were not given back", maxSpill-left)
	}
}

func TestUnreadRepliesAreBoundedAndThenCut(t *testing.T) {
	const asked, spill = 200, 8 << 20
	f := newFountain(t)
	s := open(t, limits{300 * time.Millisecond, spill, maxSessions}, f, nil)
	stream := pourInto(t, dial(t, s.address), asked)
	s.await(t, errStalled.Error())
	eventually(t, "the grain and the bytes are free", func() bool { return f.poured.Load() == asked && s.spill.Load() == spill })
	held := 0
	for in := new(frame); stream.RecvMsg(in) == nil; {
		held += len(in.bytes)
	}
	if held > flowWindow+spill+3*window {
		t.Errorf("%d bytes were held for it", held)
	}
}

// A reply that waits inside the stream's reader holds a lock that Close needs, so
// it must stop waiting when the connection is broken.
func TestCloseDoesNotWaitForAStalledCaller(t *testing.T) {
	inline := &inlineFountain{}
	s := open(t, limits{time.Hour, 0, maxSessions}, inline, nil)
	pourInto(t, dial(t, s.address), 200)
	eventually(t, "the window is full", func() bool { return inline.poured.Load() > flowWindow>>20 })
	s.stop()
}

type inlineFountain struct{ fountain }

func (f *inlineFountain) Serve(r *Request, to Replier) *fault.Error {
	f.poured.Add(1)
	to.Reply(r.ID, gush, nil)
	return nil
}

type handlerFunc func(*Request)

func (f handlerFunc) Serve(r *Request, _ Replier) *fault.Error {
	f(r)
	return nil
}

func TestAKeptPayloadDoesNotPinItsBatch(t *testing.T) {
	var batch []byte
	for range 8 {
		batch = appendCall(batch, &Request{Payload: make([]byte, maxReused+1)})
	}
	var kept [][]byte
	if err := new(session).dispatch(batch, new(Request), handlerFunc(func(r *Request) { kept = append(kept, Keep(nil, r.Payload)) })); err != nil {
		t.Fatal(err)
	}
	for i := range batch {
		batch[i] = 1
	}
	if len(kept) != 8 || bytes.Contains(bytes.Join(kept, nil), []byte{1}) {
		t.Error("a payload lies inside its batch")
	}
}

func TestLimitsAreNamedAndSpareTheConnection(t *testing.T) {
	s := open(t, limits{maxStall, maxSpill, 1}, newFountain(t), nil)
	p := dial(t, s.address)
	if _, err := Dial(t.Context(), s.address, "ours", nil); err == nil || !strings.Contains(err.Error(), "limit of 1 callers") {
		t.Errorf("one caller too many: %v", err)
	}
	err := p.Call(t.Context(), &Slot{Request: Request{Payload: make([]byte, MaxPayload+1)}})
	if err == nil || !errors.Is(err, messages.ErrTooLarge) || !errors.Is(err, messages.ErrNotDelivered) || !strings.Contains(err.Error(), "67108864") {
		t.Errorf("a request over the limit: %v", err)
	}
	if err := call(t.Context(), p, "", []byte("still here")); err != nil {
		t.Error(err)
	}
	p.Close(context.Canceled)
	eventually(t, "its place is free", func() bool { return s.sessions.Load() == 0 })
}
