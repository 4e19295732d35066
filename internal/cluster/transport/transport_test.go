package transport

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/messages"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWireIsTheProtoFile(t *testing.T) {
	now := time.Now()
	r := Request{
		ID: 300, Kind: "kind", Shard: "7", Key: "\xff", Method: "M", Signature: 1 << 63, Tell: true, Awaited: true,
		Deadline: now.Add(time.Hour), Chain: []Link{{"a", "b"}, {"c", ""}}, Payload: make([]byte, 200), Trace: "parent state",
	}
	failure := fault.Busy(messages.ErrFull)
	got := new(rpc.Batch)
	encoded := appendNumber(appendReply(appendReply(appendCall(nil, &r), 1, []byte("ok"), nil), 2, nil, failure), batchCancellation, 9)
	if err := proto.Unmarshal(encoded, got); err != nil {
		t.Fatal(err)
	}
	timeout := time.Duration(got.Calls[0].TimeoutNanos)
	want := &rpc.Batch{
		Calls: []*rpc.Call{{
			Id: 300, Kind: "kind", Shard: []byte("7"), Key: []byte("\xff"), Method: "M", Signature: 1 << 63, Tell: true, Awaited: true,
			TimeoutNanos: int64(timeout), Chain: []*rpc.Link{{Kind: "a", Key: []byte("b")}, {Kind: "c"}}, Payload: r.Payload,
			Trace: []byte(r.Trace),
		}},
		Replies:       []*rpc.Reply{{Id: 1, Payload: []byte("ok")}, {Id: 2, Failure: failure.Wire()}},
		Cancellations: []uint64{9},
	}
	if !proto.Equal(got, want) || timeout.Round(time.Hour) != time.Hour {
		t.Errorf("got %v\nwant %v", got, want)
	}

	var parsed Request
	r.Deadline = now.Add(timeout)
	encoded, _ = proto.Marshal(want.Calls[0])
	if err := parseCall(encoded, now, &parsed); err != nil || !reflect.DeepEqual(parsed, r) {
		t.Errorf("parsed %+v, %v", parsed, err)
	}
	if err := parseCall(encoded[:len(encoded)-1], now, &parsed); err == nil {
		t.Error("a cut call was parsed")
	}
	encoded, _ = proto.Marshal(want.Replies[1])
	if id, _, f, err := parseReply(encoded); id != 2 || !errors.Is(f, messages.ErrFull) || err != nil {
		t.Errorf("parsed %d, %v, %v", id, f, err)
	}
}

// echo answers with the payload. It leaves method "hold" unanswered, and method
// "stall" stops the stream's reader until release is closed.
type echo struct {
	Service
	arrived, release chan struct{}
}

func (e *echo) Serve(r *Request, to Replier) *fault.Error {
	to.Admitted(r.ID, uncancellable{})
	if r.Method != "" {
		e.arrived <- struct{}{}
	}
	if r.Method == "stall" {
		<-e.release
	}
	if r.Method != "hold" {
		to.Reply(r.ID, r.Payload, nil)
	}
	return nil
}

type uncancellable struct{}

func (uncancellable) Cancel() {}

type fixture struct {
	*echo
	address string
	peer    *Peer
	stop    func()
}

func serve(t *testing.T) fixture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := fixture{echo: &echo{arrived: make(chan struct{}, 1), release: make(chan struct{})}, address: listener.Addr().String()}
	f.stop = sync.OnceFunc(Serve(listener, "ours", f.echo, slog.New(slog.DiscardHandler), nil).Close)
	t.Cleanup(f.stop)
	f.peer = dial(t, f.address)
	return f
}

func dial(t *testing.T, address string) *Peer {
	t.Helper()
	p, err := Dial(t.Context(), address, "ours", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close(context.Canceled) })
	return p
}

func call(ctx context.Context, p *Peer, method string, payload []byte) error {
	s := NewSlot()
	defer s.Free()
	s.Method, s.Payload = method, append(s.Payload, payload...)
	if err := p.Call(ctx, s); err != nil {
		return err
	}
	if !bytes.Equal(s.Result, payload) {
		return errors.New("the reply is another call's")
	}
	return nil
}

func TestManyCallsOfAllSizesAtOnce(t *testing.T) {
	f := serve(t)
	var all sync.WaitGroup
	for i := range 200 {
		all.Go(func() {
			for _, size := range []int{i, 100 << 10, maxReused - 100 + i} {
				if err := call(t.Context(), f.peer, "", bytes.Repeat([]byte{byte(i)}, size)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if err := call(t.Context(), f.peer, "", make([]byte, MaxPayload)); err != nil {
		t.Error(err)
	}
}

func TestAStalledPeerHoldsBoundedBytes(t *testing.T) {
	f := serve(t)
	stalled := make(chan error)
	go func() { stalled <- call(t.Context(), f.peer, "stall", nil) }()
	<-f.arrived
	payload, sent := make([]byte, 2<<20), 0
	for ; sent < 4*flowWindow; sent += len(payload) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		err := call(ctx, f.peer, "", payload)
		cancel()
		if errors.Is(err, messages.ErrNotDelivered) {
			break
		}
	}
	close(f.release)
	if err := <-stalled; err != nil || sent >= 4*flowWindow {
		t.Errorf("%d bytes were taken for a peer that read none; its call: %v", sent, err)
	}
}

func TestALostConnectionLeavesOnlySentCallsInDoubt(t *testing.T) {
	f := serve(t)
	go func() {
		<-f.arrived
		f.stop()
	}()
	if err := call(t.Context(), f.peer, "hold", nil); !errors.Is(err, messages.ErrOutcomeUnknown) {
		t.Errorf("the call in flight: %v", err)
	}
	if err := call(t.Context(), f.peer, "", nil); !errors.Is(err, messages.ErrNotDelivered) {
		t.Errorf("the call after: %v", err)
	}
}

func TestAnOrderlyCloseLeavesNoCallInDoubt(t *testing.T) {
	f := serve(t)
	var started, all sync.WaitGroup
	for range 32 {
		started.Add(1)
		all.Go(func() {
			err := call(t.Context(), f.peer, "", nil)
			for started.Done(); err == nil; {
				err = call(t.Context(), f.peer, "", nil)
			}
			if !errors.Is(err, messages.ErrNotDelivered) {
				t.Error(err)
			}
		})
	}
	started.Wait()
	f.stop()
	all.Wait()
}

func TestBadPeersAreTurnedAwayAndOthersGoOn(t *testing.T) {
	f := serve(t)
	if _, err := Dial(t.Context(), f.address, "theirs", nil); err == nil || !strings.Contains(err.Error(), "another cluster") {
		t.Errorf("another cluster: %v", err)
	}
	broken := dial(t, f.address)
	broken.mu.Lock()
	broken.put([]byte{batchCall<<3 | 2, 100, 1})
	broken.mu.Unlock()
	<-broken.Done()
	if err := call(t.Context(), f.peer, "", []byte("still here")); err != nil {
		t.Error(err)
	}
}
