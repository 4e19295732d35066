package lending

import (
	"context"
	"fmt"
	"runtime"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/messages"
)

// maxEager is the most that a device sends before it receives. It is far below a stream's
// window, so the sends of the device that is furthest behind never wait for a reader.
const maxEager = 1 << 20

// A carrier moves regions over one link, in order. One goroutine may send while another receives.
type carrier interface {
	send(context.Context, []pool.Region) error
	receive(context.Context, []pool.Region) error
	// settle returns once the regions of the last send may change.
	settle(context.Context) error
}

// A swap is a wire.Swap that has been checked.
type swap struct {
	*link
	sends, receives []pool.Region
}

// exchange returns the action for some swaps, and adds the links that they need.
func (r *run) exchange(s *session, requests []*wire.Swap) (action, error) {
	swaps, sent, seen := make([]swap, len(requests)), 0, make(map[uint32]bool)
	for i, w := range requests {
		if int(w.Peer) >= len(r.Participants) || w.Peer == r.Rank || seen[w.Peer] {
			return nil, fmt.Errorf("%w: device %d of %d cannot swap with device %d here", messages.ErrBadMessage, r.Rank, len(r.Participants), w.Peer)
		}
		if seen[w.Peer] = true; r.links[w.Peer] == nil {
			r.links[w.Peer] = &link{peer: r.Participants[w.Peer], arrived: make(chan carrier, 1)}
		}
		sends, err := s.regions(w.Sends)
		if err != nil {
			return nil, err
		}
		receives, err := s.regions(w.Receives)
		if err != nil {
			return nil, err
		}
		swaps[i] = swap{r.links[w.Peer], sends, receives}
		for _, region := range sends {
			sent += region.Bytes
		}
	}
	var tasks []action // the sends, the receives, and then the settling
	for _, w := range swaps {
		if len(w.sends) > 0 {
			tasks = append(tasks, func(ctx context.Context) error { return w.send(ctx, w.sends) })
		}
	}
	for _, w := range swaps {
		if len(w.receives) > 0 {
			tasks = append(tasks, func(ctx context.Context) error { return w.receive(ctx, w.receives) })
		}
	}
	if sent > maxEager {
		tasks = []action{r.together(tasks)}
	}
	for _, w := range swaps {
		if len(w.sends) > 0 {
			tasks = append(tasks, func(ctx context.Context) error { return w.settle(ctx) }) //nolint:gocritic // the link has no carrier yet
		}
	}
	return func(ctx context.Context) error { return inTurn(ctx, tasks) }, nil
}

// meet waits for the run's peers on other nodes to come as far.
func (r *run) meet() error {
	for _, pass := range []func(distant) error{
		func(d distant) error { return d.broken(d.stream.SendMsg(new(wire.Done))) },
		func(d distant) error { return d.broken(d.stream.RecvMsg(new(wire.Done))) },
	} {
		for _, k := range r.links {
			if d, far := k.carrier.(distant); far {
				if err := pass(d); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func inTurn(ctx context.Context, actions []action) error {
	for _, act := range actions {
		if err := act(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// together returns an action that does all of some at once. After a failure the rest
// may wait for their links, so it ends the run.
func (r *run) together(actions []action) action {
	return func(ctx context.Context) (first error) {
		results := make(chan error, len(actions))
		for _, act := range actions {
			go func() { results <- act(ctx) }()
		}
		for range actions {
			if err := <-results; err != nil && first == nil {
				first, _ = err, r.finish(true) // the failure is the run's outcome
				r.end()
			}
		}
		return first
	}
}

func (s *session) regions(stretches []*wire.Stretch) (regions []pool.Region, err error) {
	regions = make([]pool.Region, len(stretches))
	for i, at := range stretches {
		if regions[i], err = s.region(at); err != nil {
			return nil, err
		}
	}
	return regions, nil
}

// A distant carrier is a stream to another node. It ends with the run.
type distant struct {
	stream interface {
		SendMsg(any) error
		RecvMsg(any) error
	}
	name string
}

func (d distant) broken(err error) error {
	if err == nil {
		return nil
	}
	return transport.Lost(fmt.Errorf("the link to %s broke: %v", d.name, err)) //nolint:errorlint // io.EOF must not show through
}

func (d distant) send(_ context.Context, regions []pool.Region) error {
	for _, region := range regions {
		if err := emit(region, func(chunk any) error { return d.broken(d.stream.SendMsg(chunk)) }); err != nil {
			return err
		}
	}
	return nil
}

func (d distant) receive(ctx context.Context, regions []pool.Region) error {
	for _, region := range regions {
		for done := 0; done < region.Bytes; done += wire.ChunkBytes {
			var chunk wire.Chunk
			if err := d.stream.RecvMsg(&chunk); err != nil {
				return d.broken(err)
			}
			n, err := min(region.Bytes-done, wire.ChunkBytes), ctx.Err()
			if chunk.Len() != n {
				err = fmt.Errorf("%w: %s sent %d bytes where %d were due", messages.ErrBadMessage, d.name, chunk.Len(), n)
			} else if err == nil {
				err = region.Block.Moved(pool.In, n, region.Block.Copy(func(m gpu.Memory) error { return land(m, region.Offset+done, &chunk) }))
			}
			if chunk.Free(); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle lets gRPC's writer run before the next kernel takes every core. With little to write, that yields once itself.
func (distant) settle(context.Context) error {
	runtime.Gosched()
	runtime.Gosched()
	return nil
}

// A neighbour is a carrier to a device of this node. The receiver copies from the
// sender's memory, which goes from card to card if they have peer access.
type neighbour struct{ out, in offers }

type offers struct {
	regions chan []pool.Region
	taken   chan struct{}
}

func newNeighbours() (near, far neighbour) {
	there := offers{make(chan []pool.Region, 1), make(chan struct{}, 1)}
	back := offers{make(chan []pool.Region, 1), make(chan struct{}, 1)}
	return neighbour{there, back}, neighbour{back, there}
}

func (n neighbour) send(_ context.Context, regions []pool.Region) error {
	n.out.regions <- regions // the last offer has settled, so there is room
	return nil
}

func (n neighbour) receive(ctx context.Context, regions []pool.Region) error {
	offered, err := wait.For(ctx, n.in.regions)
	if err != nil {
		return err
	}
	for i, region := range regions {
		if len(offered) != len(regions) || offered[i].Bytes != region.Bytes {
			return fmt.Errorf("%w: a device sent other stretches than were due", messages.ErrBadMessage)
		}
		if err := pool.Copy(ctx, region, offered[i]); err != nil {
			return err
		}
	}
	n.in.taken <- struct{}{}
	return nil
}

func (n neighbour) settle(ctx context.Context) error {
	_, err := wait.For(ctx, n.out.taken)
	return err
}
