// Package lending is a node's side of package remote: it lends devices to callers
// and keeps their buffers, for as long as each caller stays attached.
package lending

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"google.golang.org/grpc/peer"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/remote/fold"
	"github.com/granary/granary/messages"
)

const (
	// maxSessions bounds a node's sessions, and maxSessionsEach those of one process.
	// Each takes one of its connection's 256 streams, and must leave some to work with.
	maxSessions, maxSessionsEach = 4096, 128
)

// A Node is what a Lender needs of the node that it serves.
type Node interface {
	Name() string
	Address() string
	Draining() bool
	Store() store.Store
	LastView() (store.View, error)
}

// A Lender serves a node's devices.
type Lender struct {
	wire.UnimplementedDevicesServer
	node      Node
	dial      func(ctx context.Context, address string) (*transport.Channel, error)
	devices   []*actors.Device
	catalogue *code.Catalogue

	mu       sync.RWMutex
	sessions map[string]*session // by their secrets
	callers  map[string]int      // the sessions of each connection
	members  map[string]*member  // by their addresses
}

// New returns a lender. The devices stay the caller's to close.
func New(node Node, router *route.Router, devices []*actors.Device, catalogue *code.Catalogue) *Lender {
	fold.Link()
	return &Lender{
		node: node, dial: router.Channel, devices: devices, catalogue: catalogue,
		sessions: make(map[string]*session), callers: make(map[string]int), members: make(map[string]*member),
	}
}

// Services returns the service for callers, and the one for other nodes.
func (l *Lender) Services() []transport.Registration {
	return []transport.Registration{
		{Service: &wire.Devices_ServiceDesc, Server: l, Access: transport.Clients},
		{Service: &wire.Links_ServiceDesc, Server: linkServer{lender: l}, Access: transport.Nodes},
	}
}

// Named returns those of a node's devices that an id, a back end's name or "auto"
// stands for, the healthy first. With none, the error matches messages.ErrUnmetNeed.
func Named(devices []*actors.Device, name string) ([]*actors.Device, error) {
	var healthy, ailing []*actors.Device
	var ids []string
	for _, d := range devices {
		info := d.Info()
		switch ids = append(ids, info.ID); {
		case name != "" && name != "auto" && name != info.ID && name != info.Backend:
		case d.Health().Err == nil:
			healthy = append(healthy, d)
		default:
			ailing = append(ailing, d)
		}
	}
	if len(healthy)+len(ailing) == 0 {
		return nil, fmt.Errorf("%w: the node has no device %.80q; it has %s", messages.ErrUnmetNeed, name, strings.Join(ids, ", "))
	}
	return append(healthy, ailing...), nil
}

// Attach implements wire.DevicesServer. The stream is all that keeps a session
// alive: it breaks at once when a caller's process ends, and when the connection's
// pings go unanswered if the caller freezes or is cut off.
func (l *Lender) Attach(stream wire.Devices_AttachServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	if l.node.Draining() {
		return transport.Lost(fmt.Errorf("node %s is leaving, and lends no more devices", l.node.Name()))
	}
	devices, err := Named(l.devices, request.Device)
	if err != nil {
		return err
	}
	device := devices[0]
	info, err := json.Marshal(device.Info())
	if err != nil {
		return err
	}
	secret := rand.Text()
	end, err := l.open(stream.Context(), secret, device)
	if err != nil {
		return err
	}
	defer end()
	if err = stream.Send(&wire.AttachResponse{Session: secret, Node: l.node.Name(), Address: l.node.Address(), Info: info, Limit: device.Stats().Memory.Limit}); err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (l *Lender) open(ctx context.Context, secret string, device *actors.Device) (end func(), err error) {
	var caller string
	if p, ok := peer.FromContext(ctx); ok {
		caller = p.Addr.String()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.sessions) >= maxSessions || l.callers[caller] >= maxSessionsEach {
		return nil, fmt.Errorf("%w: a node lends its devices %d times at once, and %d times to one process; close some, or share one among goroutines",
			messages.ErrFull, maxSessions, maxSessionsEach)
	}
	s := newSession(device)
	l.sessions[secret] = s
	l.callers[caller]++
	return func() {
		l.mu.Lock()
		delete(l.sessions, secret)
		if l.callers[caller]--; l.callers[caller] == 0 {
			delete(l.callers, caller)
		}
		l.mu.Unlock()
		s.close()
	}, nil
}

// session finds a session, and waits for the work that its caller has given up.
func (l *Lender) session(ctx context.Context, secret string) (*session, error) {
	l.mu.RLock()
	s := l.sessions[secret]
	l.mu.RUnlock()
	if s == nil {
		return nil, errEnded
	}
	return s, s.awaitAbandoned(ctx)
}
