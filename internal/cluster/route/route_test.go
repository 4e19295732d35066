package route

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// A node owns every shard, answers each call with its name, and knows one other node.
type node struct {
	name, address string
	other         atomic.Pointer[node]
	stop          func()
}

func start(t *testing.T, name string) *node {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := &node{name: name, address: listener.Addr().String()}
	n.stop = sync.OnceFunc(transport.Serve(listener, "cluster", n, slog.New(slog.DiscardHandler), nil).Close)
	t.Cleanup(n.stop)
	return n
}

func (n *node) Serve(r *transport.Request, to transport.Replier) *fault.Error {
	to.Reply(r.ID, []byte(n.name), nil)
	return nil
}

func (n *node) Locate(context.Context, *rpc.LocateRequest) *rpc.LocateResponse {
	response := &rpc.LocateResponse{Here: true}
	if other := n.other.Load(); other != nil {
		response.Peers = []string{other.address}
	}
	return response
}

func (n *node) Members(context.Context) (*rpc.MembersResponse, error) {
	return &rpc.MembersResponse{Cluster: "cluster", Members: []*rpc.Member{{Node: &messages.Node{Address: n.address}}}}, nil
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if wait.Until(ctx, time.Millisecond, holds) != nil {
		t.Fatalf("never saw %s", what)
	}
}

func TestALookUpDoesNotWaitForAFrozenAttempt(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	got, err := hedge(t.Context(), func(ctx context.Context) (int32, error) {
		n := attempts.Add(1)
		if n < 3 {
			<-ctx.Done()
			return 0, ctx.Err()
		}
		return n, nil
	})
	if got != 3 || err != nil {
		t.Error(got, err)
	}
}

func TestAClientDoesNotWaitForASilentEntry(t *testing.T) {
	t.Parallel()
	a := start(t, "a")
	client, err := Connect(t.Context(), []string{a.address}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	frozen, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer frozen.Close()
	client.entry = frozen.Addr().String()
	client.setSilent(client.entry, true)
	eventually(t, "an answer in less time than the entry is given", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), AskTimeout/2)
		defer cancel()
		members, _ := client.Members(ctx)
		return len(members) == 1
	})
}

func TestAnIdleClientOutlivesEveryNodeThatItKnew(t *testing.T) {
	t.Parallel()
	a := start(t, "a")
	client, err := Connect(t.Context(), []string{a.address}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	b := start(t, "b")
	a.other.Store(b)
	eventually(t, "the client hears of the new node", func() bool {
		client.mu.RLock()
		defer client.mu.RUnlock()
		return slices.Contains(client.contacts, b.address)
	})
	a.stop()
	s := transport.NewSlot()
	defer s.Free()
	s.Kind, s.Key = "k", "key"
	if err := client.Call(t.Context(), 0, s); err != nil || string(s.Result) != "b" {
		t.Errorf("got %q, %v", s.Result, err)
	}
}
