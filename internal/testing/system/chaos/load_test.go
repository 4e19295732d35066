//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/grains"
	"github.com/granary/granary/messages"
)

const (
	journalShards, keys = 12, 48
	callers             = 24
	// work keeps a handler between its check of the lease and its save for long
	// enough that most faults catch one there.
	work = 20 * time.Millisecond
	// thinking is the most that a caller rests between calls.
	thinking = 100 * time.Millisecond
)

// A journal is a durable list of numbers.
type journal struct{ entries []int64 }

// extend returns the digest of a journal after one more entry. An empty one has 0.
func extend(digest, entry int64) int64 { return digest*1_000_003 + entry }

// An outcome is what a caller learns of a call.
type outcome struct {
	Before       int64 // the digest of the journal before the call
	Done, Unsent bool  // with neither, it may or may not have run
	Failure      string
}

type relayed struct {
	Key   string
	Entry int64
}

var (
	journalKind = grains.NewKind("journal", grains.Shards(journalShards))
	// appendEntry returns the journal's digest, and then adds an entry unless that is 0.
	appendEntry = grains.NewMethod[int64, int64](journalKind, "Append")
	readAll     = grains.NewMethod[struct{}, []int64](journalKind, "ReadAll")
	journals    = grains.Implement(journalKind, func(grains.Context) (*journal, error) { return new(journal), nil },
		grains.SaveAfterEachCall(func(j *journal) *[]int64 { return &j.entries }),
		grains.Handle(readAll, func(j *journal, _ grains.Context, _ struct{}) ([]int64, error) { return j.entries, nil }),
		grains.Handle(appendEntry, func(j *journal, _ grains.Context, entry int64) (before int64, _ error) {
			for _, e := range j.entries {
				before = extend(before, e)
			}
			if entry != 0 {
				time.Sleep(work)
				j.entries = append(j.entries, entry)
			}
			return before, nil
		}))

	// Relays put calls on the links between nodes.
	relayKind = grains.NewKind("relay", grains.Shards(journalShards), grains.Workers(4))
	relay     = grains.NewMethod[relayed, outcome](relayKind, "Relay")
	relays    = grains.Implement(relayKind, func(grains.Context) (struct{}, error) { return struct{}{}, nil },
		grains.Handle(relay, func(_ struct{}, c grains.Context, r relayed) (outcome, error) {
			return outcomeOf(appendEntry.Call(c, c, r.Key, r.Entry)), nil
		}))
)

func outcomeOf(before int64, err error) outcome {
	if err != nil {
		return outcome{Unsent: errors.Is(err, messages.ErrNotDelivered), Failure: err.Error()}
	}
	return outcome{Before: before, Done: true}
}

// A call is one line of the history. Its times count from the start of the load.
type call struct {
	key        int
	entry      int64 // 0 for a read
	indirect   bool
	start, end time.Duration
	outcome
}

// A load calls the journals and keeps the history.
type load struct {
	began    time.Time
	last     atomic.Int64
	readOnly atomic.Bool

	mu      sync.Mutex
	history []call
}

// run calls until stop, which lets the calls in flight finish.
func (l *load) run(ctx context.Context, from grains.Caller) (stop func()) {
	var stopped atomic.Bool
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for !stopped.Load() && ctx.Err() == nil {
				_ = l.do(ctx, from, rand.N(keys), rand.N(4) > 0 && !l.readOnly.Load(), rand.N(2) == 0) // it is in the history
				time.Sleep(rand.N(thinking))
			}
		})
	}
	return func() {
		stopped.Store(true)
		all.Wait()
	}
}

func (l *load) do(ctx context.Context, from grains.Caller, key int, write, indirect bool) error {
	// A deadline would travel with the call, and stop a woken handler before the fence had to.
	inner, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	defer time.AfterFunc(patience, cancel).Stop()

	c := call{key: key, indirect: indirect, start: time.Since(l.began)}
	if write {
		c.entry = l.last.Add(1)
	}
	var err error
	if !indirect {
		c.outcome = outcomeOf(appendEntry.Call(inner, from, strconv.Itoa(key), c.entry))
	} else if c.outcome, err = relay.Call(inner, from, strconv.Itoa(rand.N(keys)), relayed{strconv.Itoa(key), c.entry}); err != nil {
		c.outcome = outcomeOf(0, err)
	}
	c.end = time.Since(l.began)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.history = append(l.history, c); !c.Done {
		return errors.New(c.Failure)
	}
	return nil
}

// failedSince returns the failures of the calls that started after a time.
func (l *load) failedSince(t time.Time) (failures []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.history {
		if !c.Done && c.start > t.Sub(l.began) {
			failures = append(failures, c.Failure)
		}
	}
	return failures
}

func eachKey(do func(key int) error) error {
	var all errgroup.Group
	for key := range keys {
		all.Go(func() error { return do(key) })
	}
	return all.Wait()
}
