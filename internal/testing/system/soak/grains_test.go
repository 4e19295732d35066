//go:build soak && linux

package soak

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/granary/granary/grains"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// idle is how soon grains and a ring's actors go, so that many do in one run.
const idle = 5 * time.Second

// A counter lives in memory, and is used once.
var (
	counterKind = grains.NewKind("counter", grains.IdleAfter(idle))
	count       = grains.NewMethod[int, int](counterKind, "Count")
	counters    = grains.Implement(counterKind, func(grains.Context) (*int, error) { return new(int), nil },
		grains.OnActivate(func(_ *int, c grains.Context) error {
			_, err := c.Timer(grains.Schedule{After: time.Hour}, func(grains.Context) error { return nil })
			return err
		}),
		grains.Handle(count, func(total *int, _ grains.Context, n int) (int, error) {
			*total += n
			return *total, nil
		}))
)

// A ledger is saved. Its record is never deleted, so each load has a fixed set of them.
var (
	ledgerKind = grains.NewKind("ledger", grains.IdleAfter(idle), grains.IdempotencyWindow(idle))
	enter      = grains.NewMethod[int, int](ledgerKind, "Enter")
	note       = grains.NewMethod[int, struct{}](ledgerKind, "Note")
	noteLater  = grains.NewMethod[string, struct{}](ledgerKind, "NoteLater")
	ledgers    = grains.Implement(ledgerKind, func(grains.Context) (*int, error) { return new(int), nil },
		grains.SaveAfterEachCall(func(total *int) *int { return total }),
		grains.Handle(enter, func(total *int, _ grains.Context, n int) (int, error) {
			*total += n
			return *total, nil
		}),
		grains.Handle(note, func(total *int, _ grains.Context, n int) (struct{}, error) {
			*total += n
			return struct{}{}, nil
		}),
		grains.Handle(noteLater, func(_ *int, c grains.Context, name string) (struct{}, error) {
			return struct{}{}, note.Remind(c, name, grains.Schedule{After: 100 * time.Millisecond}, 1)
		}))
	news = grains.NewTopic[int]("news")
)

// A vector leaves its buffer for the end of its activation to free.
var (
	vectorKind = grains.NewKind("vector", grains.IdleAfter(idle))
	sumUpTo    = grains.NewMethod[int, int64](vectorKind, "SumUpTo")
	vectors    = grains.Implement(vectorKind, func(grains.Context) (struct{}, error) { return struct{}{}, nil },
		grains.Handle(sumUpTo, func(_ struct{}, c grains.Context, n int) (int64, error) {
			x, err := memory.From(c, c.Device(), upTo(n))
			if err != nil {
				return 0, err
			}
			sum := make([]int64, 1)
			err = c.Device().Run(c, std.Sum(memory.Host(sum), x))
			return sum[0], err
		}))
)

func upTo(n int) []int64 {
	values := make([]int64, n)
	for i := range values {
		values[i] = int64(i + 1)
	}
	return values
}

// length differs from round to round, so that pools see many sizes.
func length(round int) int { return 1000 + round*7919%50000 }

func triangle(n int) int64 { return int64(n) * int64(n+1) / 2 }

func same[T comparable](got, want T, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return err
}

func (g *grid) callNewKey(ctx context.Context, round int) error {
	got, err := count.Call(ctx, g.client, strconv.Itoa(round), round)
	return same(got, round, err)
}

// save repeats each call, and comes back to a ledger only after it was passivated.
func (g *grid) save(ctx context.Context, round int) error {
	const keys = 200
	for range 2 {
		got, err := enter.CallOnce(ctx, g.client, fmt.Sprint("saved", round%keys), strconv.Itoa(round), 1)
		if err := same(got, round/keys+1, err); err != nil {
			return err
		}
	}
	return nil
}

func (g *grid) awaitLedger(ctx context.Context, key string, want int) error {
	for ; ; time.Sleep(50 * time.Millisecond) {
		if got, err := enter.Call(ctx, g.client, key, 0); err != nil || got >= want {
			return same(got, want, err)
		}
	}
}

func (g *grid) remind(ctx context.Context, round int) error {
	const keys = 20
	key := fmt.Sprint("reminded", round%keys)
	if _, err := noteLater.Call(ctx, g.client, key, strconv.Itoa(round)); err != nil {
		return err
	}
	return g.awaitLedger(ctx, key, round/keys+1)
}

func (g *grid) publish(ctx context.Context, round int) error {
	const streams = 8
	key := fmt.Sprint("heard", round%streams)
	subscription, err := news.Subscribe(ctx, g.client, key)
	if err != nil {
		return err
	}
	if err := news.Attach(ctx, g.client, key, note, key); err != nil {
		return err
	}
	if err := news.Publish(ctx, g.client, key, 1); err != nil {
		return err
	}
	got, err := subscription.Next(ctx)
	if err := same(got, 1, err); err != nil {
		return err
	}
	if err := news.Detach(ctx, g.client, key, note, key); err != nil {
		return err
	}
	return g.awaitLedger(ctx, key, round/streams+1)
}

func (g *grid) launchInGrain(ctx context.Context, round int) error {
	got, err := sumUpTo.Call(ctx, g.client, strconv.Itoa(round), length(round))
	return same(got, triangle(length(round)), err)
}
