// Package mesh joins the store, gossip and the transport into a cluster: it
// keeps a node's lease, places shards and hands them over. It runs no user code.
package mesh

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/bind"
	"github.com/granary/granary/internal/cluster/events"
	"github.com/granary/granary/internal/cluster/gossip"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/cluster/route"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/messages"
)

const (
	// DefaultTerm is the length of a lease, and so about how long a dead node's
	// shards go unserved.
	DefaultTerm = 3 * time.Second
	// MinTerm is the shortest term that a disk's sync fits into several times.
	MinTerm = 100 * time.Millisecond

	// closeAlone is how long a closing node holds all of its shards for the sake
	// of the slowest. Most closes are over by then, and free them in one write.
	closeAlone = 250 * time.Millisecond
	// storeWait bounds each write that a node makes on its way out.
	storeWait = 2 * time.Second
)

// A Host runs the grains of the shards that a node is given.
type Host interface {
	// Open returns the handler for a new shard, which lasts as long as its Context.
	// It must not block.
	Open(Shard) ShardHandler
	// Free returns the bytes that each device has free, in the order of Config.Devices.
	Free() []int64
	// Backlog counts the messages that are queued or being handled.
	Backlog() int
	// Drain refuses new work and waits for the rest, or for ctx.
	Drain(ctx context.Context) error
}

// A ShardHandler is the grains of one shard.
type ShardHandler interface {
	transport.Handler
	// Portable reports whether the shard can move now and lose no state. It must
	// not block.
	Portable() bool
	// Pause turns new messages away, and reports whether the shard fell idle
	// before ctx ended. With insist, grains that keep
	// their own shard busy with tells are made to stop.
	Pause(ctx context.Context, insist bool) bool
	// Resume undoes Pause.
	Resume()
	// Retire deactivates the grains of a paused shard.
	Retire(ctx context.Context) error
}

// A Shard is one that this node owns.
type Shard struct {
	ID     store.ShardID
	Device string
	// Epoch is what a write on the shard's behalf must be checked against.
	Epoch int64
	Lease *Lease
	// Node is the owner.
	Node *Node

	life context.Context
}

// Context ends when the shard is handed over, or its lease ends.
func (s Shard) Context() context.Context { return s.life }

// Config describes a node. Only Advertise, Join and Labels may be left empty.
type Config struct {
	Name              string
	Listen, Gossip    netip.AddrPort
	Advertise         string
	Join              []string
	Labels            map[string]string
	Term, CallTimeout time.Duration
	Devices           []gpu.Info
	DevicesOut        func() uint64 // gives store.Load.DevicesOut; nil means none
	Kinds             []*messages.Kind
	Store             store.Store // stays the caller's to close
	Host              Host
	Logger            *slog.Logger
	Identity          *trust.Identity // nil means no TLS and no gossip key
	DynamicHost       DynamicHost     // may be nil
	// Services, unless nil, returns the services of a node that is about to serve.
	Services func(*Node) []transport.Registration
}

// A Node is a member of a cluster.
type Node struct {
	LeaseMeters LeaseMeters
	Events      events.Log

	*route.Router
	self        *messages.Node
	term        time.Duration
	store       store.Store
	host        Host
	dynamicHost dynamicHost
	out         func() uint64
	log         *slog.Logger
	identity    *trust.Identity
	gossip      *gossip.Group
	server      *transport.Server
	services    []transport.Registration

	lease            atomic.Pointer[Lease]
	renewing         sync.Mutex
	rejoinDelay      placement.RejoinDelay      // guarded by renewing
	watch            placement.SilenceTimer     // survey's own
	view             atomic.Pointer[store.View] // of the last survey
	witness          witness
	doubts           chan doubt
	renewalErr       atomic.Pointer[error] // the result of the last renewal
	draining         atomic.Bool
	unsaved          atomic.Pointer[error] // the last loss while leaving, until Drain or Close reports it
	lostWhileLeaving atomic.Pointer[error] // set for good if a draining node loses its lease, and shards with it

	life  context.Context // of the tasks
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Start opens the node's ports, joins its peers and takes a lease.
func Start(ctx context.Context, c Config) (*Node, error) {
	listener, err := bind.Listen("listen", c.Listen)
	if err != nil {
		return nil, err
	}
	n := &Node{term: c.Term, store: c.Store, host: c.Host, dynamicHost: dynamicHost{c.DynamicHost}, out: c.DevicesOut, log: c.Logger, self: describe(c)}
	n.identity, n.doubts = c.Identity, make(chan doubt, maxDoubts)
	if err := n.enter(ctx, c, uint16(listener.Addr().(*net.TCPAddr).Port)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	n.renewalErr.Store(new(error))
	n.life, n.stop = context.WithCancel(context.Background())
	n.Router = route.New(c.Store.ID(), service{n}, c.CallTimeout, c.Identity)
	if c.Services != nil {
		n.services = c.Services(n)
	}
	n.server = transport.Serve(listener, c.Store.ID(), service{n}, n.log, c.Identity, n.services...)
	n.Report() // of its free memory
	n.every(n.term/placement.RenewalsPerTerm, n.Report)
	n.every(refreshEvery, c.Identity.Refresh)
	n.announce(ctx)
	n.Events.Add(events.Event{Kind: events.Joined, Text: n.Name() + " joined", Member: n.Member()})
	n.every(surveyEvery, n.survey)
	n.every(surveyEvery, n.reconnect)
	n.every(surveyEvery, n.settleDoubts)
	if c.Identity != nil {
		n.every(surveyEvery, n.pingNext)
	}
	n.every(balanceEvery, n.balance)
	return n, nil
}

// enter joins before it takes a lease, so that a node that is turned away leaves
// nothing in the store.
func (n *Node) enter(ctx context.Context, c Config, port uint16) error {
	host, err := bind.Advertised(c.Listen.Addr(), c.Advertise)
	if err != nil {
		return err
	}
	gossipHost, err := bind.Advertised(c.Gossip.Addr(), c.Advertise)
	if err != nil {
		return err
	}
	n.self.Instance = rand.Text()
	n.Events.Maker = n.self.Instance
	n.gossip, err = gossip.Start(gossip.Config{
		Instance: n.self.Instance, Cluster: n.store.ID(), Bind: c.Gossip, Advertise: gossipHost, Logger: n.log,
		Keys: c.Identity.GossipKeys(),
	})
	if err != nil {
		return err
	}
	n.self.Address, n.self.GossipAddress = netip.AddrPortFrom(host, port).String(), n.gossip.Address()
	if err = n.join(ctx, c.Join); err == nil {
		err = n.checkTrust(ctx, c.Identity)
	}
	if err == nil {
		err = n.acquire(ctx)
	}
	if err != nil {
		return errors.Join(err, n.gossip.Close())
	}
	return nil
}

func (n *Node) every(period time.Duration, task func()) {
	n.tasks.Go(func() { wait.Every(n.life, period, nil, task) })
}

// Report tells placement the node's load now, and not at the next renewal. It must
// not overlap Close.
func (n *Node) Report() { _ = n.renew(n.life) } // it logs its own failures

func (n *Node) devicesOut() uint64 {
	if n.out == nil {
		return 0
	}
	return n.out()
}

// Store returns the cluster's store, for fenced writes.
func (n *Node) Store() store.Store { return n.store }

// Name returns the name that the node was given.
func (n *Node) Name() string { return n.self.Name }

// Address returns where the node takes calls.
func (n *Node) Address() string { return n.self.Address }

// GossipAddress returns where other nodes join it.
func (n *Node) GossipAddress() string { return n.self.GossipAddress }

// Shards returns the number of shards that the node is serving.
func (n *Node) Shards() int {
	l := n.lease.Load()
	l.mu.RLock()
	defer l.mu.RUnlock()
	return len(l.shards.Shards())
}

// Close finishes the messages that the node has taken, unless ctx ends first,
// and then gives up its shards so that others can have them at once. It is
// called once.
func (n *Node) Close(ctx context.Context) error {
	n.draining.Store(true)
	n.tasks.Go(func() { _ = n.renew(n.life) }) // tells placement; if it fails, callers are turned away instead
	n.tasks.Go(func() {
		if wait.Sleep(n.life, closeAlone) == nil {
			_ = n.shed(n.life, true) // what it leaves goes with the lease
		}
	})
	drainErr := errors.Join(n.host.Drain(ctx), n.dynamicHost.drain(ctx))
	n.stop()
	n.noteEnd(n.lease.Load(), events.Left, " was stopped")
	n.lease.Load().end() // no reply may leave once callers are told that none will
	n.tasks.Wait()
	n.server.Close()
	n.Router.Close()
	return errors.Join(drainErr, n.losses(), n.release(ctx), n.gossip.Close())
}

// Draining reports whether the node is leaving or has left.
func (n *Node) Draining() bool { return n.draining.Load() }

// Instance names this run of the node.
func (n *Node) Instance() string { return n.self.Instance }
