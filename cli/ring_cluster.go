package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/lines"
	"github.com/granary/granary/internal/sharded/producer"
)

// deleteWait bounds the deletion of a run's ring, which an interrupt does not cut short.
const deleteWait = 10 * time.Second

// runRingOnCluster gives the lines a sharded ring of their own, and deletes it after.
func runRingOnCluster(ctx context.Context, config granary.ClientConfig, address, device string, specs []ring.Spec, streams lines.Streams) (err error) {
	client, err := config.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	router, err := contract.RouterOf(client)
	if err != nil {
		return err
	}
	c := producer.Config{Name: fmt.Sprintf("%.48s/run-%.12s", specs[0].Code.Name, strings.ToLower(rand.Text())), Temporary: true}
	for _, s := range specs {
		c.Members = append(c.Members, producer.Member{Spec: s})
	}
	if device != "auto" {
		c.Device = device
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteWait)
		defer cancel()
		if failed := producer.Delete(ctx, router, c.Name); err == nil {
			err = failed
		}
	}()
	h, err := producer.Open(ctx, router, c)
	if err != nil {
		return err
	}
	defer h.Abandon()
	return lines.Run(ctx, shardedRings{h}, specs, streams)
}

type shardedRings struct{ *producer.Handle }

func (s shardedRings) Start(ctx context.Context, c *ring.Call) (lines.Wait, error) {
	call := &producer.Call{Call: ring.Call{Op: c.Op, Numbers: c.Numbers, Strings: c.Strings, Messages: c.Messages, Replies: c.Replies}}
	return func(ctx context.Context) ([]ring.Failure, error) { return s.Wait(ctx, call) }, s.Handle.Start(ctx, call)
}

func (s shardedRings) Finish(ctx context.Context) error {
	err := s.Drain(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("sends between actors were still in flight, and are dropped")
	}
	return err
}

func (s shardedRings) Unasked(ctx context.Context, of int) (faultsDropped, unheard int64) {
	stats, _ := s.Stats(ctx, of) // every reply is out, so a failure here spoils nothing
	unheard = stats.Kept
	for _, d := range stats.Devices {
		faultsDropped, unheard = faultsDropped+d.FaultsDropped, unheard+d.Unheard
	}
	return faultsDropped, unheard
}
