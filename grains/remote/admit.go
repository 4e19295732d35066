package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/granary/granary/internal/cluster/transport"
)

// maxShares bounds the devices of one node that a connection has in steps at once. Each takes one of
// its 256 streams, and runs that had some of theirs and waited for more might wait for each other.
const maxShares = 32

// A room counts the shares of one connection. All runs take their rooms by rising number.
type room struct {
	*semaphore.Weighted
	number uint64
}

var (
	rooms    sync.Map // by *transport.Channel, while that lasts
	lastRoom atomic.Uint64
)

func roomOf(channel *transport.Channel) room {
	r, known := rooms.LoadOrStore(channel, room{semaphore.NewWeighted(maxShares), lastRoom.Add(1)})
	if !known {
		context.AfterFunc(channel.Context(), func() { rooms.Delete(channel) })
	}
	return r.(room)
}

// admit waits until each node has room for its shares.
func admit(ctx context.Context, shares []*share) (leave func(), err error) {
	needs := make(map[room]int64)
	for _, s := range shares {
		if s.d.member == "" {
			return nil, fmt.Errorf("%v: %w: the node is too old to run steps; upgrade it", s.d, errors.ErrUnsupported)
		}
		r := roomOf(s.d.channel)
		needs[r] = min(needs[r]+1, maxShares)
		var done func()
		ctx, done = s.d.during(ctx)
		defer done()
	}
	var taken []room
	leave = func() {
		for _, r := range taken {
			r.Release(needs[r])
		}
	}
	for _, r := range slices.SortedFunc(maps.Keys(needs), func(a, b room) int { return cmp.Compare(a.number, b.number) }) {
		if err := r.Acquire(ctx, needs[r]); err != nil {
			leave()
			for _, s := range shares {
				err = cmp.Or(s.d.Err(), err)
			}
			return nil, err
		}
		taken = append(taken, r)
	}
	return leave, nil
}
