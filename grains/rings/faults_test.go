package rings_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/granarytest"
)

// A cutter passes on what a node sends, but breaks the connection at so many of the answers that have a fault.
type cutter struct {
	net.Conn
	cuts *atomic.Int32
}

func (c cutter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("poison")) && c.cuts.Add(-1) >= 0 {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

// startBehindCutter runs a node that its client reaches only through one.
func startBehindCutter(t *testing.T) (*grid, *atomic.Int32) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	g, cuts := &grid{t: t, ctx: ctx}, new(atomic.Int32)
	front, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		front, err = net.Listen("tcp", "127.0.0.2:0")
	}
	g.must(err)
	host, port, _ := net.SplitHostPort(front.Addr().String())
	var relays sync.WaitGroup
	t.Cleanup(func() { front.Close(); relays.Wait() })
	relays.Go(func() {
		for conn, err := front.Accept(); err == nil; conn, err = front.Accept() {
			node, err := net.Dial("tcp", "127.0.0.1:"+port)
			if err != nil {
				conn.Close()
				continue
			}
			relays.Go(func() { _, _ = io.Copy(node, conn); node.Close() })
			relays.Go(func() { _, _ = io.Copy(cutter{conn, cuts}, node); conn.Close() })
		}
	})
	g.Cluster = granarytest.Start(t, 0)
	g.Add(granary.Config{Devices: []string{"go"}, Listen: "127.0.0.1:" + port, Advertise: host})
	g.client = g.Client()
	return g, cuts
}

func TestABrokenConnectionLosesNoFault(t *testing.T) {
	g, cuts := startBehindCutter(t)
	r := open[uint64](g, FoldRing, rings.Options{Shards: 2})
	other := openFrom[uint64](g, g.Nodes[0], FoldRing, rings.Options{})
	const n = 8
	g.must(errors.Join(r.TellBatch(g.ctx, count[uint64](0, n), slices.Repeat([]uint64{poison}, n)), r.Drain(g.ctx)))
	cuts.Store(3)
	var keys []string
	for range n {
		f, err := r.NextFault(g.ctx)
		g.must(err)
		keys = append(keys, f.Key)
	}
	if slices.Sort(keys); strings.Join(keys, "") != "01234567" || cuts.Load() > 0 {
		t.Errorf("the faults are those of %v, with %d cuts to come", keys, cuts.Load())
	}
	for _, p := range []*folds{r, other} {
		if f, err := p.NextFault(soon(g.ctx, t)); err == nil {
			t.Errorf("a fault came twice: %v", f)
		}
	}
	g.must(r.Close(g.ctx))
}
