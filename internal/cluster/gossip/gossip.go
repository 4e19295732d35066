// Package gossip says which nodes seem alive. It wraps memberlist, and nothing
// that it says decides who owns a shard.
package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/granary/granary/internal/base/lograte"
	"github.com/granary/granary/internal/base/wait"
)

// leaveWait gives a farewell one round of gossip. The store already knows.
const leaveWait = 120 * time.Millisecond

// maxSeeds bounds the addresses of one name that are tried.
const maxSeeds = 16

// ErrOtherCluster means that a peer uses another store.
var ErrOtherCluster = errors.New("it uses another store")

// ErrOtherKey means that a peer has another gossip key, or that only one side has any.
var ErrOtherKey = errors.New("it does not have this node's gossip key")

var keyTrouble = regexp.MustCompile(`(?i)no installed keys|remote state is (not )?encrypted`)

// Config describes a node to its peers.
type Config struct {
	// Instance must be new at each start: memberlist does not let a name move
	// to another address.
	Instance string
	// Cluster is the identity of the node's store. It is all the metadata there
	// is, since memberlist panics past 512 bytes; the rest is in the store.
	Cluster   string
	Bind      netip.AddrPort
	Advertise netip.Addr
	Logger    *slog.Logger
	// Keys, if there are any, encrypt all gossip with the first, and are tried in
	// turn on all that comes in. What none of them opens is dropped.
	Keys [][]byte
}

// A Group is one node's view of the others.
type Group struct {
	list    *memberlist.Memberlist
	address string
	cluster string
	log     *slog.Logger
	closed  atomic.Bool

	mu    sync.Mutex
	alive map[string]bool
}

// Start listens for gossip, on TCP and UDP.
func Start(c Config) (*Group, error) {
	g := &Group{cluster: c.Cluster, log: lograte.Limit(c.Logger), alive: make(map[string]bool)}
	m := memberlist.DefaultLANConfig()
	m.Name = c.Instance
	// The preset would bind every interface and advertise a private address.
	m.BindAddr, m.BindPort = c.Bind.Addr().String(), int(c.Bind.Port())
	m.AdvertiseAddr, m.AdvertisePort = c.Advertise.String(), int(c.Bind.Port())
	// These notice a death in two or three seconds. Probes three times as quick
	// evict healthy nodes whose cores are busy.
	m.ProbeInterval, m.ProbeTimeout = 300*time.Millisecond, 150*time.Millisecond
	m.SuspicionMult, m.SuspicionMaxTimeoutMult = 4, 2
	m.GossipInterval, m.PushPullInterval = 100*time.Millisecond, 5*time.Second
	m.TCPTimeout = 2 * time.Second
	h := (*hooks)(g)
	m.Delegate, m.Events, m.Merge, m.Alive = h, h, h, h
	m.Logger = log.New(h, "", 0)
	var err error
	if len(c.Keys) > 0 {
		m.GossipVerifyIncoming, m.GossipVerifyOutgoing = true, true
		if m.Keyring, err = memberlist.NewKeyring(c.Keys, c.Keys[0]); err != nil {
			return nil, fmt.Errorf("gossip key: %w", err)
		}
		err = addFilter(m, g.log)
	}
	if err == nil {
		g.list, err = memberlist.Create(m)
	}
	if err != nil {
		if strings.Contains(err.Error(), syscall.EADDRINUSE.Error()) { // memberlist keeps only the text
			err = fmt.Errorf("%w: choose a port that is free for both TCP and UDP", syscall.EADDRINUSE)
		}
		return nil, fmt.Errorf("gossip address %s: %w", c.Bind, err)
	}
	g.address = netip.AddrPortFrom(c.Advertise, uint16(m.AdvertisePort)).String()
	return g, nil
}

// Address returns the address at which others join this node.
func (g *Group) Address() string { return g.address }

// Alive reports whether an instance is thought to be running.
func (g *Group) Alive(instance string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.alive[instance]
}

// Join exchanges members with the nodes at a host:port, and succeeds if any answers.
// A name is resolved afresh each time, and may stand for several nodes.
//
// If ctx ends first, the exchanges run on for at most their own timeout.
func (g *Group) Join(ctx context.Context, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	// memberlist's own look-up would put DNS before the hosts file, and heeds no context.
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return err
	}
	ips = ips[:min(len(ips), maxSeeds)]
	results := make(chan error, len(ips))
	for _, ip := range ips {
		go func() { results <- g.join(net.JoinHostPort(ip.Unmap().String(), port)) }()
	}
	var errs []error
	for range ips {
		result, err := wait.For(ctx, results)
		errs = append(errs, cmp.Or(result, err))
	}
	if err = errors.Join(errs...); slices.Contains(errs, nil) && !errors.Is(err, ErrOtherCluster) {
		return nil
	}
	return err
}

func (g *Group) join(address string) error {
	_, err := g.list.Join([]string{address})
	if err == nil {
		return nil
	}
	// memberlist flattens errors into text, as a bulleted list.
	text := strings.TrimSpace(err.Error())
	if strings.Contains(text, ErrOtherCluster.Error()) {
		return fmt.Errorf("cannot join %s: %w: give every node of a cluster the same Config.Store (--store)", address, ErrOtherCluster)
	}
	if keyTrouble.MatchString(text) {
		return fmt.Errorf("cannot join %s: %w: give every node a Config.Certs (--certs) from the same authority, or give none of them one", address, ErrOtherKey)
	}
	if _, item, ok := strings.Cut(text, "* "); ok {
		text = item
	}
	return errors.New(text)
}

// Close says goodbye and frees the ports.
func (g *Group) Close() error {
	g.closed.Store(true)
	_ = g.list.Leave(leaveWait) // those who miss it find out by probing
	return g.list.Shutdown()
}

// hooks is the side of a Group that memberlist calls, often under its own lock,
// so none of these may block or call back into it.
type hooks Group

func (h *hooks) NotifyJoin(n *memberlist.Node) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.alive[n.Name] = true
}

func (h *hooks) NotifyLeave(n *memberlist.Node) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.alive, n.Name)
}

func (h *hooks) NotifyAlive(n *memberlist.Node) error {
	if string(n.Meta) != h.cluster {
		return fmt.Errorf("refused the node at %s: %w", n.Address(), ErrOtherCluster)
	}
	return nil
}

func (h *hooks) NotifyMerge(nodes []*memberlist.Node) error {
	for _, n := range nodes {
		if err := h.NotifyAlive(n); err != nil {
			return err
		}
	}
	return nil
}

func (h *hooks) NodeMeta(int) []byte           { return []byte(h.cluster) }
func (*hooks) NotifyUpdate(*memberlist.Node)   {}
func (*hooks) NotifyMsg([]byte)                {}
func (*hooks) GetBroadcasts(int, int) [][]byte { return nil }
func (*hooks) LocalState(bool) []byte          { return nil }
func (*hooks) MergeRemoteState([]byte, bool)   {}

// Write takes one line of memberlist's log. Probes still in flight after Close
// complain of the closed socket, and are not passed on.
func (h *hooks) Write(line []byte) (int, error) {
	if !h.closed.Load() {
		tag, text, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
		level := slog.LevelDebug
		if tag == "[ERR]" || tag == "[ERROR]" || tag == "[WARN]" {
			level = slog.LevelWarn
		}
		h.log.Log(context.Background(), level, "gossip", "detail", strings.TrimPrefix(text, "memberlist: "))
	}
	return len(line), nil
}
