package transport

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/messages"
)

func TestEachOfferHasItsAccess(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	_, err := trust.Issue(dir, time.Hour, trust.Holder{Role: trust.Node, Name: "a"}, trust.Holder{Role: trust.Client, Name: "b"})
	node, nodeErr := trust.Load(filepath.Join(dir, "nodes", "a"), trust.Node, log)
	client, clientErr := trust.Load(filepath.Join(dir, "clients", "b"), trust.Client, log)
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, nodeErr, clientErr, listenErr); err != nil {
		t.Fatal(err)
	}
	errServed := errors.New("it was served")
	offer := func(name string, access Access) Registration {
		serve := func(any, grpc.ServerStream) error { return errServed }
		return Registration{Service: &grpc.ServiceDesc{ServiceName: name, Streams: []grpc.StreamDesc{{StreamName: "Do", Handler: serve, ServerStreams: true}}}, Access: access}
	}
	server := Serve(listener, "ours", newFountain(t), log, node, offer("nodes", Nodes), offer("clients", Clients), offer("public", Public))
	lines := map[*trust.Identity]*Channel{}
	for _, id := range []*trust.Identity{node, client} {
		p, err := Dial(t.Context(), listener.Addr().String(), "ours", id)
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close(context.Canceled)
		lines[id] = p.Channel()
	}
	nothing := new(rpc.MembersRequest)
	for _, test := range []struct {
		from          grpc.ClientConnInterface
		service, want string
	}{
		{lines[node], "nodes", "it was served"},
		{lines[client], "nodes", "for nodes only"},
		{lines[client], "clients", "it was served"},
		{lines[client].conn, "clients", "another cluster"}, // it names none
		{lines[client].conn, "public", "it was served"},
	} {
		if err := test.from.Invoke(t.Context(), "/"+test.service+"/Do", nothing, nothing); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.service, err, test.want)
		}
	}
	if err := lines[node].Invoke(t.Context(), "/nodes/Do", nothing, nothing); !errors.Is(err, errServed) || errors.Is(err, messages.ErrGrain) {
		t.Errorf("the sentinel did not travel alone: %v", err)
	}
	server.Close()
	<-lines[node].Context().Done()
	if err := lines[node].Invoke(t.Context(), "/nodes/Do", nothing, nothing); !errors.Is(err, messages.ErrNodeLost) {
		t.Errorf("after Close: %v", err)
	}
}
