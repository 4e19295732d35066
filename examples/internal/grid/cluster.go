package grid

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/cluster"
	"github.com/granary/granary/grains"
)

// startLimit bounds the start of all the nodes.
const startLimit = time.Minute

// A Cluster is an example's nodes. Call grains through it, count what they did
// with Did, and say how far the run is with Progress. It is safe for concurrent use.
type Cluster struct {
	entrance // the first node, or a client if the nodes are processes
	*Work
	*nodes
}

type entrance interface {
	grains.Caller
	Members(context.Context) ([]cluster.Member, error)
	WaitForMembers(context.Context, int) error
}

// A node runs in this process or in one of its own.
type node interface {
	Name() string
	Address() string
	Drain(context.Context) error
	Close(context.Context) error
}

type nodes struct {
	command *Command
	dir     string // sharing its store makes them one cluster
	kinds   []grains.Implementation
	screen  *screen

	mu      sync.Mutex
	started []node
}

// Run starts the nodes, runs a job on them, stops them, and reports on standard
// error how many things (such as "options") each did. An interrupt ends the
// job's context, so that the nodes still stop and their files are removed.
func (c *Command) Run(ctx context.Context, things string, job func(context.Context, Cluster) error, kinds ...grains.Implementation) (err error) {
	if c.KillOne && len(kinds) > 0 {
		return errors.New("nodes in processes of their own have no kinds of grain: leave out --kill-one")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "granary-"+c.Name()+"-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	all := Cluster{Work: newWork(), nodes: &nodes{command: c, dir: dir, kinds: kinds, screen: newScreen(c.Stderr, things)}}
	defer func() { err = errors.Join(err, all.close()) }()
	if err = all.start(ctx); err == nil {
		err = job(ctx, all)
	}
	all.screen.finish()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	return all.report(all.screen, things)
}

func (c *Cluster) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	addresses := make([]string, c.command.Nodes)
	for i := range addresses {
		n, err := c.add(ctx)
		if err != nil {
			return err
		}
		addresses[i] = n.Address()
	}
	if first, ok := c.started[0].(*granary.Node); ok {
		c.entrance = first
	} else {
		client, err := granary.Connect(ctx, addresses...)
		if err != nil {
			return err
		}
		c.entrance = client
	}
	// A grain stays where it is first placed, so every node must be there by then.
	if err := c.WaitForMembers(ctx, len(addresses)); err != nil {
		return err
	}
	members, err := c.Members(ctx)
	c.list(members)
	return err
}

func (n *nodes) add(ctx context.Context) (added node, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := settings{Name: fmt.Sprintf("node-%d", len(n.started)+1), Dir: n.dir, Device: n.command.Device}
	if n.command.KillOne {
		added, err = startProcess(ctx, s, n.screen)
	} else {
		added, err = granary.Start(ctx, s.config(n.screen), n.kinds...)
	}
	if err != nil {
		return nil, err
	}
	n.started = append(n.started, added)
	return added, nil
}

func (n *nodes) named(name string) (node, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.started, func(n node) bool { return n.Name() == name })
	if i < 0 {
		return nil, fmt.Errorf("no node is named %q: want node-1 to node-%d", name, len(n.started))
	}
	return n.started[i], nil
}

// Join starts one more node, and returns its name once it is a member.
func (c Cluster) Join(ctx context.Context) (string, error) {
	n, err := c.add(ctx)
	if err != nil {
		return "", err
	}
	for {
		members, err := c.Members(ctx)
		if err != nil {
			return "", err
		}
		if slices.ContainsFunc(members, func(m cluster.Member) bool { return m.Address == n.Address() }) {
			c.list(members)
			return n.Name(), nil
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Drain has a node hand its work to the others, and returns when it has.
func (c Cluster) Drain(ctx context.Context, name string) error {
	n, err := c.named(name)
	if err != nil {
		return err
	}
	return n.Drain(ctx)
}

// Kill sends SIGKILL to a node, and says on standard error how far the run was by
// the last call of Progress. It needs --kill-one.
func (c Cluster) Kill(name string) error {
	n, err := c.named(name)
	if err != nil {
		return err
	}
	p, ok := n.(*process)
	if !ok {
		return fmt.Errorf("%s has no process of its own to kill: give --kill-one", name)
	}
	if err := p.kill(); err != nil {
		return err
	}
	c.Sayf("killed %s (process %d) with SIGKILL at %s", name, p.cmd.Process.Pid, c.screen.position())
	return nil
}

// Progress says that done of the run's total things are finished. A terminal
// shows a bar; anything else gets a line every few seconds.
func (c Cluster) Progress(done, total int) {
	c.screen.advance(done, total)
	if c.command.OnProgress != nil {
		c.command.OnProgress(c, done, total)
	}
}

// Sayf writes a line to standard error, above the bar.
func (c Cluster) Sayf(format string, args ...any) { fmt.Fprintf(c.screen, format+"\n", args...) }

// Print writes a result to standard output, which may be the bar's terminal too.
// The bar is not drawn again.
func (c Cluster) Print(result []byte) error {
	c.screen.finish()
	_, err := c.command.Stdout.Write(result)
	return err
}

func (c *Cluster) close() error {
	if client, ok := c.entrance.(*granary.Client); ok {
		_ = client.Close() // it cannot fail
	}
	c.nodes.mu.Lock()
	defer c.nodes.mu.Unlock()
	failures := make([]error, len(c.started))
	var closing sync.WaitGroup
	for i, n := range c.started {
		closing.Go(func() { failures[i] = n.Close(context.Background()) })
	}
	closing.Wait()
	return errors.Join(failures...)
}
