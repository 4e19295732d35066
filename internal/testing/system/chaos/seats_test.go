//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/testing/bank"
)

type seatRing = rings.Ring[uint64, int64, int64, int64]

// A seat is free, and then is its first buyer's for good.
var seatModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(owner, buyer, reply any) (bool, any) {
		if owner == int64(0) {
			owner = buyer
		}
		return reply == owner, owner
	},
}

// A race is two producers that buy the same seats, and a consumer of the sales.
type race struct {
	began time.Time
	// front is the first seat that neither has bought. Each buys about there, and looks back.
	front atomic.Uint64

	mu        sync.Mutex
	histories map[uint64][]porcupine.Operation
	sales     map[uint64][]int64
}

func (g *grid) openSeats(early bool) (r *seatRing) {
	g.await("the seats open", func(ctx context.Context) (err error) {
		r, err = rings.Open[uint64](ctx, g.client, "seats", bank.SellRing, rings.Options{Shards: 8, EarlyReplies: early})
		return err
	})
	return r
}

func (c *race) buy(ctx context.Context, r *seatRing, buyer int64, seats []uint64) error {
	owners, start := make([]int64, len(seats)), time.Since(c.began)
	if err := r.AskBatch(ctx, seats, slices.Repeat([]int64{buyer}, len(seats)), owners); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, seat := range seats {
		c.histories[seat] = append(c.histories[seat], porcupine.Operation{Input: buyer, Output: owners[i], Call: int64(start), Return: int64(time.Since(c.began))})
	}
	return nil
}

func (c *race) run(ctx context.Context, r *seatRing, buyer int64, stopping *atomic.Bool) error {
	for random := rand.New(rand.NewPCG(uint64(buyer), 1)); !stopping.Load(); time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond) {
		front := c.front.Add(4)
		var seats []uint64
		for seat := front - min(front, 16); seat < front; seat++ {
			seats = append(seats, seat)
		}
		if err := c.buy(ctx, r, buyer, seats); err != nil {
			return err
		}
	}
	return nil
}

// hear opens the consumer afresh for every so many sales, from the cursor that it kept with them.
func (c *race) hear(ctx context.Context, r *seatRing) error {
	for cursor := rings.Cursor(nil); ; {
		sales, err := rings.Consume(ctx, r, bank.Sales, "judge", cursor)
		for n := 0; n < 500 && err == nil; n++ {
			var seat uint64
			var buyer int64
			if seat, buyer, err = sales.Next(ctx); err == nil {
				c.mu.Lock()
				c.sales[seat], cursor = append(c.sales[seat], buyer), sales.Cursor()
				c.mu.Unlock()
			}
			if n == 250 && err == nil {
				err = sales.Commit(ctx)
			}
		}
		if err != nil {
			return err
		}
		sales.Close()
	}
}

// judge returns what is wrong with the replies and the publications.
func (c *race) judge() (faults []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for seat, history := range c.histories {
		if !porcupine.CheckOperations(seatModel, history) {
			faults = append(faults, fmt.Sprintf("the replies about seat %d are not linearizable: %+v", seat, history))
		} else if owner := history[0].Output.(int64); !slices.Equal(c.sales[seat], []int64{owner}) {
			faults = append(faults, fmt.Sprintf("seat %d is buyer %d's, and was published with the buyers %v", seat, owner, c.sales[seat]))
		}
	}
	return faults
}

// runSeats races until stop. judge first has a third buyer ask for every seat, from the cluster as it is by then.
func (g *grid) runSeats() (stop func(), judge func() []string) {
	ctx, cancel := context.WithCancel(g.t.Context())
	c := &race{began: time.Now(), histories: map[uint64][]porcupine.Operation{}, sales: map[uint64][]int64{}}
	var stopping atomic.Bool
	var buying, hearing sync.WaitGroup
	g.t.Cleanup(func() {
		cancel()
		buying.Wait()
		hearing.Wait()
	})
	for buyer := range int64(2) {
		r := g.openSeats(false)
		buying.Go(func() {
			if err := errors.Join(c.run(ctx, r, 1+buyer, &stopping), r.Close(ctx)); err != nil && ctx.Err() == nil {
				g.t.Errorf("buyer %d: %v", 1+buyer, err)
			}
		})
	}
	listener := g.openSeats(false)
	hearing.Go(func() {
		if err := c.hear(ctx, listener); ctx.Err() == nil {
			g.t.Errorf("the consumer: %v", err)
		}
		_ = listener.Close(ctx) // it has sent nothing
	})
	stop = func() {
		stopping.Store(true)
		buying.Wait()
		g.await("every sale is heard", func(context.Context) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			if len(c.sales) < len(c.histories) {
				return fmt.Errorf("%d of %d have been", len(c.sales), len(c.histories))
			}
			return nil
		})
		cancel()
		hearing.Wait()
	}
	return stop, func() []string {
		r, seats := g.openSeats(false), make([]uint64, c.front.Load())
		for seat := range seats {
			seats[seat] = uint64(seat)
		}
		g.check(errors.Join(c.buy(g.t.Context(), r, 3, seats), r.Close(g.t.Context())))
		g.t.Logf("judged %d seats", len(seats))
		return c.judge()
	}
}

// Early replies are the same code, with the wait for the log taken out.
func TestTheJudgeNoticesRepliesThatDoNotWaitForTheLog(t *testing.T) {
	enter(t)
	g := newGrid(t, 3, false, 2*time.Second, nil)
	g.add()
	g.connect()
	c := &race{began: time.Now(), histories: map[uint64][]porcupine.Operation{}}
	first, seats := g.openSeats(true), []uint64{0, 1, 2, 3, 4, 5, 6, 7}
	g.check(first.Checkpoint(t.Context()))
	unlock := g.lockStore()
	g.check(c.buy(t.Context(), first, 1, seats))
	g.kill(g.machines[0])
	unlock()
	g.add()
	g.connect()
	second := g.openSeats(false)
	g.check(errors.Join(c.buy(t.Context(), second, 2, seats), second.Close(t.Context())))
	if faults := c.judge(); len(faults) != len(seats) || !strings.Contains(faults[0], "not linearizable") {
		t.Errorf("%d seats were sold twice, and the judge says: %v", len(seats), faults)
	}
}
