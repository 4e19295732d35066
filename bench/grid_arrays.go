package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/kernels"
)

const (
	// A plate gains rows until a step takes about heatStep nanoseconds. A run is heatSteps of them.
	heatStep, heatSteps = 1e6, 200
	// reduceLen is 64 MiB of float32.
	reduceLen = 16 << 20
)

func init() {
	registerChild("array-node", serveArrays)
	register(row{name: "grid/halo", unit: unit{"ns/step", true}, target: 0.8, baseline: "the same launches with no exchange", prepare: onPair(prepareHalo)})
	register(row{name: "grid/allreduce", unit: unit{"ns/sum", true}, target: 0.5, baseline: "raw loopback TCP moving 64 MiB each way between the nodes' processes", prepare: onPair(prepareAllReduce)})
}

// serveArrays is a node with half the cores, and beside it one end of the plain exchange. The
// first listens for the second, and then for the benchmark; each byte from that starts an exchange.
func serveArrays(ctx context.Context, args []string, ready func(string)) error {
	runtime.GOMAXPROCS(max(1, runtime.NumCPU()/2))
	node, err := granary.Start(ctx, granary.Config{DataDir: args[0], Devices: []string{"cpu"}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err == nil {
		defer listener.Close()
		peer := listener.Accept
		if len(args) > 1 {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", args[1])
			peer = func() (net.Conn, error) { return conn, err }
		}
		go func() { _ = exchangePlainly(peer, listener.Accept) }() // the benchmark sees a failure
		ready(node.Address() + " " + listener.Addr().String())
		<-ctx.Done()
	}
	return errors.Join(err, node.Close(context.WithoutCancel(ctx)))
}

// exchangePlainly answers each order with the last byte that it got, which the peer sets to that order.
func exchangePlainly(peer, orders func() (net.Conn, error)) error {
	other, err := peer()
	if err != nil {
		return err
	}
	defer other.Close()
	bench, err := orders()
	if err != nil {
		return err
	}
	defer bench.Close()
	out, in := slices.Repeat([]byte{1}, 4*reduceLen), make([]byte, 4*reduceLen)
	for err == nil {
		if _, err = io.ReadFull(bench, out[len(out)-1:]); err != nil {
			break
		}
		var both errgroup.Group
		both.Go(func() error { _, err := other.Write(out); return err })
		both.Go(func() error { _, err := io.ReadFull(other, in); return err })
		if err = both.Wait(); err == nil {
			_, err = bench.Write(in[len(in)-1:])
		}
	}
	return err
}

// onPair gives a row the devices of two nodes in processes of their own, and their plain addresses.
func onPair(prepare func(ctx context.Context, devices []*remote.Device, plain []string) (*contest, error)) func(context.Context) (*contest, error) {
	return func(ctx context.Context) (c *contest, err error) {
		dir, err := os.MkdirTemp("", "granary-bench-")
		if err != nil {
			return nil, err
		}
		undo := []func() error{func() error { return os.RemoveAll(dir) }}
		release := func() (err error) {
			for _, step := range slices.Backward(undo) {
				err = errors.Join(err, step())
			}
			return err
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, release())
			}
		}()
		var nodes, plain []string
		for range 2 {
			node, err := startChild(ctx, "array-node", append([]string{dir}, plain...)...)
			if err != nil {
				return nil, err
			}
			address, other, _ := strings.Cut(node.greeting, " ")
			undo, nodes, plain = append(undo, node.stop), append(nodes, address), append(plain, other)
		}
		client, err := granary.Connect(ctx, nodes...)
		if err != nil {
			return nil, err
		}
		undo = append(undo, client.Close)
		if err := client.WaitForMembers(ctx, 2); err != nil {
			return nil, err
		}
		devices, err := remote.OpenAll(ctx, client, 0)
		if err != nil {
			return nil, err
		}
		if c, err = prepare(ctx, devices, plain); err == nil {
			c.close = release
		}
		return c, err
	}
}

// A plate is two arrays of rows, which a step turns into each other.
type plate struct {
	start             []float32
	u, v              *remote.Array[float32]
	exchanging, apart *remote.Step
}

func newPlate(ctx context.Context, devices []*remote.Device, rows int) (p *plate, err error) {
	p = &plate{start: make([]float32, rows*plateWidth)}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range p.start {
		p.start[i] = 1 + random.Float32()
	}
	for _, a := range []**remote.Array[float32]{&p.u, &p.v} {
		if *a, err = remote.ArrayFrom(ctx, devices, p.start, remote.Blocks(plateWidth), remote.Halo(plateWidth)); err != nil {
			return nil, err
		}
	}
	launch := func(from, to *remote.Array[float32]) remote.Op {
		return from.Launch(func(part remote.Part[float32]) kernels.Message {
			return heatMsg{Over: kernels.Range(plateWidth-2, part.Own().Len()/plateWidth), U: part.Buffer, Next: to.Part(part.Index).Buffer}
		})
	}
	if p.exchanging, err = remote.NewStep(ctx, launch(p.u, p.v), p.v.ExchangeHalos(), launch(p.v, p.u), p.u.ExchangeHalos()); err == nil {
		p.apart, err = remote.NewStep(ctx, launch(p.u, p.v), launch(p.v, p.u))
	}
	return p, err
}

func stepping(s *remote.Step) sample {
	return timed(heatSteps, func(ctx context.Context) error { return s.Run(ctx, heatSteps/2) })
}

func prepareHalo(ctx context.Context, devices []*remote.Device, _ []string) (*contest, error) {
	p, err := newPlate(ctx, devices, 4096)
	for range 2 {
		var took float64
		if err == nil {
			err = p.apart.Run(ctx, 1)
		}
		if err == nil {
			took, err = stepping(p.apart)(ctx)
		}
		if err != nil {
			return nil, err
		}
		rows := min(max(int(float64(p.u.Len()/plateWidth)*heatStep/took)&^1, 2), 1<<16)
		if err = errors.Join(p.u.Free(), p.v.Free()); err == nil {
			p, err = newPlate(ctx, devices, rows)
		}
	}
	if err != nil {
		return nil, err
	}
	return &contest{ours: stepping(p.exchanging), baseline: stepping(p.apart), check: p.check}, nil
}

func (p *plate) check(ctx context.Context) error {
	const steps = 6
	got := make([]float32, len(p.start))
	if err := errors.Join(p.u.Write(ctx, p.start), p.exchanging.Run(ctx, steps/2), p.u.Read(ctx, got)); err != nil {
		return err
	}
	u := slices.Concat(make([]float32, plateWidth), p.start, make([]float32, plateWidth))
	next := slices.Clone(u)
	for range steps {
		for row := range len(got) / plateWidth {
			for column := range plateWidth - 2 {
				i := (row+1)*plateWidth + column + 1
				next[i] = warmed(u, i)
			}
		}
		u, next = next, u
	}
	if !slices.Equal(got, u[plateWidth:][:len(got)]) {
		return errors.New("the plate differs from that of plain Go")
	}
	return nil
}

func prepareAllReduce(ctx context.Context, devices []*remote.Device, plain []string) (*contest, error) {
	values := make([]float32, 2*reduceLen)
	for i := range values {
		values[i] = float32(i % 1_000_003)
	}
	terms, err := remote.ArrayFrom(ctx, devices, values, remote.Blocks(reduceLen))
	if err != nil {
		return nil, err
	}
	sum, err := remote.NewArray[float32](ctx, devices, reduceLen, remote.Replicated())
	if err != nil {
		return nil, err
	}
	step, err := remote.NewStep(ctx, remote.AllReduce(sum, terms, remote.Sum))
	if err != nil {
		return nil, err
	}
	ends := make([]net.Conn, len(plain)) // they end with the nodes
	for i, address := range plain {
		if ends[i], err = new(net.Dialer).DialContext(ctx, "tcp", address); err != nil {
			return nil, err
		}
	}
	var order byte
	return &contest{
		ours: timed(1, func(ctx context.Context) error { return step.Run(ctx, 1) }),
		baseline: timed(1, func(context.Context) error {
			order++
			for _, end := range ends {
				if _, err := end.Write([]byte{order}); err != nil {
					return err
				}
			}
			for _, end := range ends {
				var last [1]byte
				if _, err := io.ReadFull(end, last[:]); err != nil || last[0] != order {
					return errors.Join(errors.New("the plain exchange failed"), err)
				}
			}
			return nil
		}),
		check: func(ctx context.Context) error {
			got := make([]float32, reduceLen)
			for part := range devices {
				if err := sum.Part(part).Buffer.Read(ctx, got); err != nil {
					return err
				}
				for i, x := range got {
					if want := values[i] + values[reduceLen+i]; x != want {
						return fmt.Errorf("element %d of part %d is %v, want %v", i, part, x, want)
					}
				}
			}
			return nil
		},
	}, nil
}
