package ring

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
)

const (
	// A thread of the host copies at least leastPiece bytes, and an array has at most mostPieces.
	leastPiece, mostPieces = 512 << 10, 4
	// mostRuns is the most copies that take a round's replies around its failures.
	mostRuns = 16
)

// A part is the memory of one round at a time.
type part struct {
	start int
	// strings is where the host lays out keys that are not numbers.
	strings []uint64
}

// A round is n messages of a call, from first on.
type round struct {
	*batches
	*part
	layout.Round
	call     *Call
	arrays   Arrays
	held     pool.Hold
	first, n int
	// before is the call's previous round, or nil.
	before *round
	// users counts its sender and the device, who each keep the part from being free.
	users atomic.Int32

	// settled is closed when admitted is final.
	settled  chan struct{}
	admitted bool
	// The queues set these, and then close done when all lanes are through.
	place, finishedBefore uint32
	failed                int
	done                  chan struct{}

	failures []Failure
	err      error
}

// A Grouping sorts a round's keys, each of Words 64-bit words, by lane. Package group does it.
type Grouping struct {
	Seed         uint64
	Lanes, Words int
	Strings      bool
	Keys         pool.Region
	// Order and Starts take what a layout.Round has there, as uint32.
	Order, Starts pool.Region
}

// placeRound lays out the arrays for n messages of a ring from an offset, and returns their end.
func (p *plan) placeRound(r *layout.Round, ring, n, end int) int {
	take := func(bytes int) uint64 {
		at := end
		end += layout.RoundUp(bytes, 4*layout.Line)
		return uint64(at)
	}
	shape := &p.shape.Rings[ring]
	r.Keys, r.Messages, r.Replies = take(8*shape.KeyWords*n), take(shape.Message*n), take(shape.Reply*n)
	r.Order, r.Starts, r.Failures = take(4*n), take(4*(p.sizes.Lanes+1)), take(p.shape.FailureBytes()*n)
	return end
}

func (r *round) leave() {
	if r.users.Add(-1) == 0 {
		r.free <- r.part
	}
}

// fly takes the round through all its steps.
func (r *round) fly(ctx context.Context) {
	r.users.Add(1)
	defer r.leave()
	r.Op, r.Ring = uint32(r.call.Op), uint32(r.call.Ring)
	r.placeRound(&r.Round, r.call.Ring, r.n, r.start)
	if r.err = r.upload(ctx); r.err == nil {
		r.err = r.group(ctx)
	}
	if r.before != nil {
		<-r.before.settled
	}
	if r.err == nil && (r.before == nil || r.before.admitted) {
		r.err = r.queues.until(ctx, func() (bool, error) { return r.queues.admit(r) })
		r.admitted = r.err == nil
	}
	if close(r.settled); !r.admitted || r.call.Op == layout.OpTell {
		return
	}
	if _, r.err = Receive(ctx, r.life, r.done); r.err == nil {
		r.err = r.download(ctx)
	}
}

// region returns n elements of the rounds' memory.
func (r *round) region(offset uint64, n, size int) pool.Region {
	return pool.Region{Block: r.kernel.blocks[layout.RoundsArg], Offset: int(offset), Bytes: n * size, Len: n}
}

// copy takes several threads for memory that is not pinned, since the driver copies that once more.
func (r *round) copy(ctx context.Context, to, from pool.Region) error {
	pieces := 1
	if to.Block == nil || from.Block == nil {
		pieces = max(min(to.Bytes/leastPiece, mostPieces, runtime.GOMAXPROCS(0)), 1)
	}
	var others sync.WaitGroup
	errs := make([]error, pieces)
	for i := range pieces {
		at, end := to.Bytes*i/pieces, to.Bytes*(i+1)/pieces
		piece := func() { errs[i] = r.held.Copy(ctx, to.Part(at, end-at, 1), from.Part(at, end-at, 1)) }
		if i+1 < pieces {
			others.Go(piece)
		} else if end > at {
			piece()
		}
	}
	others.Wait()
	return errors.Join(errs...)
}

func (r *round) upload(ctx context.Context) error {
	defer r.kernel.steps.upload.since(time.Now())
	shape := &r.shape.Rings[r.Ring]
	var keys pool.Region
	if words := shape.KeyWords; r.call.Strings != nil {
		r.strings = slices.Grow(r.strings[:0], r.n*words)[:r.n*words]
		for i, key := range r.call.Strings[r.first:][:r.n] {
			layout.PutString(r.strings[i*words:][:words], key)
		}
		keys = pool.HostRegion(r.strings)
	} else {
		keys = r.arrays.Keys.Part(8*r.first, r.n, 8)
	}
	if err := r.copy(ctx, r.region(r.Keys, r.n, 8*shape.KeyWords), keys); err != nil {
		return err
	}
	return r.copy(ctx, r.region(r.Messages, r.n, shape.Message), r.arrays.Messages.Part(r.first*shape.Message, r.n, shape.Message))
}

func (r *round) group(ctx context.Context) error {
	defer r.kernel.steps.grouping.since(time.Now())
	shape := &r.shape.Rings[r.Ring]
	return r.kernel.tryGroup(ctx, Grouping{
		Seed: r.geometry.Seed, Lanes: r.sizes.Lanes, Words: shape.KeyWords, Strings: shape.MaxKeyLen > 0,
		Keys: r.region(r.Keys, r.n*shape.KeyWords, 8), Order: r.region(r.Order, r.n, 4), Starts: r.region(r.Starts, r.sizes.Lanes+1, 4),
	})
}

// download leaves the reply of a message that failed as it was.
func (r *round) download(ctx context.Context) error {
	defer r.kernel.steps.download.since(time.Now())
	size, each := r.shape.Rings[r.Ring].Reply, r.shape.FailureBytes()
	failed := layout.Bytes(make([]uint64, r.failed*each/8))
	if err := r.copy(ctx, pool.HostRegion(failed), r.region(r.Failures, r.failed, each)); err != nil {
		return err
	}
	for f := range slices.Chunk(failed, each) {
		r.failures = append(r.failures, Failure{r.first + int(layout.At[layout.Record](f, 0).Hash), r.kernel.explain(int(r.Ring), f, f[r.shape.PayloadAt:])})
	}
	slices.SortFunc(r.failures, byIndex)
	to, from := r.arrays.Replies.Part(r.first*size, r.n, size), r.region(r.Replies, r.n, size)
	if len(r.failures) < mostRuns {
		return r.copyRuns(ctx, to, from, size)
	}
	old, fresh := pool.HostRegion(make([]byte, to.Bytes)), pool.HostRegion(make([]byte, to.Bytes))
	if err := errors.Join(r.copy(ctx, old, to), r.copy(ctx, fresh, from), r.copyRuns(ctx, old, fresh, size)); err != nil {
		return err
	}
	return r.copy(ctx, to, old)
}

// copyRuns copies the replies of each run of messages that succeeded.
func (r *round) copyRuns(ctx context.Context, to, from pool.Region, size int) (err error) {
	for i, at := 0, 0; i <= len(r.failures) && err == nil; i++ {
		end := r.n
		if i < len(r.failures) {
			end = r.failures[i].Index - r.first
		}
		err, at = r.copy(ctx, to.Part(at*size, end-at, size), from.Part(at*size, end-at, size)), end+1
	}
	return err
}
