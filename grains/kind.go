// Package grains declares and calls grains: actors that are named by a kind and
// a key, come alive on first use somewhere in the cluster, and handle one
// message at a time.
//
// A [Kind] and its [Method] values are the contract, which is all that a client
// needs. [Implement] binds them to code, for a node's Start. The errors of a
// call are in package messages.
package grains

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/naming"
)

const (
	defaultShards, maxShards   = 64, 1 << 16
	defaultMailbox, maxMailbox = 1024, 1 << 20
	defaultIdle                = 10 * time.Minute
	defaultWindow, minWindow   = 10 * time.Minute, 100 * time.Millisecond
)

// A Kind is a family of grains that share their methods and differ by key.
type Kind struct {
	name    string
	needs   gpu.Feature
	memory  int64
	labels  map[string]string
	shards  uint32 // 0 for a shard per key
	mailbox int
	err     error

	window    time.Duration
	idleAfter *time.Duration // nil for the default
	maxActive int
	reentrant bool
	pool      *pool // nil unless stateless
}

// NewKind declares a kind. The name is unique in the cluster, and has up to 128
// letters, digits and characters of "_./-". A mistake in a declaration is
// reported by the Start or the call that uses it.
func NewKind(name string, options ...Option) *Kind {
	k := &Kind{name: name, shards: defaultShards, mailbox: defaultMailbox, window: defaultWindow}
	err := checkName(name)
	for _, o := range options {
		if o.apply != nil {
			err = errors.Join(err, o.apply(k))
		}
	}
	if err != nil {
		k.err = fmt.Errorf("kind %q: %w", name, err)
	}
	return k
}

// Name returns the kind's name.
func (k *Kind) Name() string { return k.name }

func (k *Kind) check() error {
	if k == nil || k.name == "" && k.err == nil {
		return errors.New("the kind is missing: make it with grains.NewKind")
	}
	return k.err
}

func checkName(name string) error {
	if !naming.IsName(name) {
		return errors.New(`a name has 1 to 128 letters, digits and characters of "_./-"`)
	}
	return nil
}

// An Option changes how a kind's grains are placed or run.
type Option struct{ apply func(*Kind) error }

// Needs places the kind only on devices that have all of these features.
func Needs(features gpu.Feature) Option {
	return Option{func(k *Kind) error {
		k.needs |= features
		return nil
	}}
}

// Shards spreads the kind's keys, by hash, over n shards instead of 64. A shard's
// grains are placed together, so n bounds the devices that the kind can use.
// Every process must declare the same n.
func Shards(n int) Option {
	return Option{func(k *Kind) error {
		k.shards = uint32(n)
		return checkRange("Shards", n, maxShards)
	}}
}

// ShardPerKey places each grain by itself. It suits a kind of few, heavy grains,
// which a hash would spread unevenly. Each key costs a write to the store.
func ShardPerKey() Option {
	return Option{func(k *Kind) error {
		k.shards = 0
		return nil
	}}
}

// Mailbox lets each grain hold n messages instead of 1024, counting the one that
// it is handling. Further senders wait.
func Mailbox(n int) Option {
	return Option{func(k *Kind) error {
		k.mailbox = n
		return checkRange("Mailbox", n, maxMailbox)
	}}
}

// IdleAfter deactivates a grain that has had no message for d, or with 0 never.
// The default is ten minutes for durable kinds and [Workers], and never for the
// rest, whose state would be lost.
func IdleAfter(d time.Duration) Option {
	return Option{func(k *Kind) error {
		if k.idleAfter = &d; d < 0 {
			return fmt.Errorf("IdleAfter(%v) is negative: use 0 for never", d)
		}
		return nil
	}}
}

// MaxActive deactivates the least recently used of a node's grains of the kind,
// soon after there are more than n. Those that have messages are spared.
func MaxActive(n int) Option {
	return Option{func(k *Kind) error {
		k.maxActive = n
		return checkRange("MaxActive", n, math.MaxInt32)
	}}
}

// IdempotencyWindow keeps the keys of [Method.CallOnce] for d instead of ten minutes.
func IdempotencyWindow(d time.Duration) Option {
	return Option{func(k *Kind) error {
		if k.window = d; d < minWindow {
			return fmt.Errorf("IdempotencyWindow(%v) is too short: want at least %v", d, minWindow)
		}
		return nil
	}}
}

// Reentrant lets a grain take other messages while a handler is inside
// [Context.Await]. Its handlers still run one at a time.
func Reentrant() Option {
	return Option{func(k *Kind) error {
		k.reentrant = true
		return nil
	}}
}

func checkRange(option string, n, most int) error {
	if n < 1 || n > most {
		return fmt.Errorf("%s(%d) is out of range: want 1 to %d", option, n, most)
	}
	return nil
}
