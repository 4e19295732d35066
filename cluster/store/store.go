// Package store is the record of which node owns which shard, and of what each
// owner has saved. Gossip only says who seems alive; what the store says is
// binding, so a cluster needs no consensus of its own.
//
// A store keeps the facts and makes each change atomic. The rules are its
// caller's, passed in as a [Decision]. Programs do not use this package
// directly: they give a node the store's URL.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/internal/cluster/naming"
	"github.com/granary/granary/internal/cluster/storeurl"
	"github.com/granary/granary/messages"
)

// ErrEvicted means that a lease was evicted or revoked, and so has lost its shards.
var ErrEvicted = errors.New("lease was evicted")

// A Store holds leases, shards and records. It is safe for concurrent use. A
// change that fails because its context ends, or its connection, may still take
// effect.
type Store interface {
	Records
	// ID is made when the store is created, and so identifies a cluster.
	ID() string
	// Acquire gives a node a new lease that runs for term, if decide returns no
	// error. Of the Change, only Evict and Revoke count.
	Acquire(ctx context.Context, node *messages.Node, term time.Duration, decide Decision) (LeaseID, error)
	// Renew makes a lease run for term from now, even one that has run out, and
	// records the node's load. It goes ahead of other changes that are waiting.
	Renew(ctx context.Context, lease LeaseID, term time.Duration, load Load) error
	// Release ends a lease and frees its shards.
	Release(ctx context.Context, lease LeaseID) error
	// Read returns the leases, and one shard, as they were at one moment.
	Read(ctx context.Context, shard ShardID) (View, error)
	// Update applies what decide makes of a View, with no other change between
	// the two, and returns the View after it.
	Update(ctx context.Context, shard ShardID, decide Decision) (View, error)
	// Purge removes a kind that nobody will use again: first its shards, which
	// fences their owners, and then its records. After an error, call it again.
	Purge(ctx context.Context, kind string) error
	// Close frees the store's connections. It may be called again.
	Close() error
}

// Open opens the store at a URL, creating its tables if need be. The URL is
// "sqlite:PATH", a file on a local disk that the nodes of one host share, or
// "postgres://USER@HOST/DATABASE". No error shows a password.
func Open(ctx context.Context, url string) (Store, error) {
	at, err := storeurl.Parse(url)
	if err != nil {
		return nil, err
	}
	if at.Postgres != nil {
		return openPostgres(ctx, at)
	}
	s, err := openSQLite(ctx, at.Path)
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", at, err)
	}
	return s, nil
}

// A LeaseID names one incarnation of a node. It is positive and never used twice.
type LeaseID int64

// A Lease is a node's right to serve its shards until a time on the store's clock.
type Lease struct {
	ID      LeaseID
	Node    *messages.Node
	Expires time.Time
	// Resumed is when the lease was last renewed after it had run out.
	Resumed time.Time
	// Revoked means that the lease cannot be renewed. It runs until it expires.
	Revoked  bool
	Load     Load
	Holdings []Holding
}

// Load is what a node reports with each renewal.
type Load struct {
	// Backlog is the number of messages queued or being handled.
	Backlog int
	// Draining means that the node is about to leave.
	Draining bool
	// DevicesOut has bit i set if Node.Devices[i] is failing or lost, and so is
	// to get no new shard.
	DevicesOut uint64
	// Free is the bytes that each of Node.Devices has free.
	Free []int64
}

// A Holding counts a lease's shards of one kind on one device.
type Holding struct {
	Kind, Device string
	Shards       int
}

// A ShardID names a shard, by the strings Kind and Name. Name may hold any bytes.
type ShardID = naming.ShardID

// A Shard is the unit of placement.
type Shard struct {
	// Owner is 0 if nobody owns the shard.
	Owner  LeaseID
	Device string
	// Epoch rises each time the shard is given to an owner.
	Epoch int64
}

// A View is the store at one moment.
type View struct {
	// Now is the store's clock.
	Now time.Time
	// Leases are in order of ID, and include those that have run out.
	Leases []Lease
	Shard  Shard
	// LastOwner is the lease that has Shard, or had it until that lease ended. It is 0
	// if there has been none, or if the shard was vacated.
	LastOwner LeaseID
}

// A Change is what a Decision asks for. The zero Change does nothing.
type Change struct {
	// Evict lists leases to end, as Release does.
	Evict []LeaseID
	// Revoke lists leases that may never be renewed again.
	Revoke []LeaseID
	// Vacate takes the shard from its owner, whose lease goes on.
	Vacate bool
	// Owner, unless 0, takes the shard, which by then must be free.
	Owner  LeaseID
	Device string
}

// A Decision runs inside a transaction, perhaps more than once, so it must be quick
// and have no effects. Its error cancels the change and is returned as it is.
type Decision func(View) (Change, error)
