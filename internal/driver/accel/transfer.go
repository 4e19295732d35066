package accel

import (
	"github.com/granary/granary/gpu"
)

const (
	// stagingBytes is a queue's pinned memory: enough to hide the cost of a call,
	// and little enough to stay in the host's cache between its two copies.
	stagingBytes = 4 << 20
	stagingAlign = 64
)

// A delivery is a download that lies in staging once the stream has ended.
type delivery struct{ dst, staged []byte }

// A remote is host memory together with its place on the device.
type remote struct {
	host []byte
	// pinned says that host needs no staging.
	pinned bool
	buffer *Buffer
	offset int
}

func (r remote) part(from, to int) remote {
	r.host, r.offset = r.host[from:to], r.offset+from
	return r
}

// A direction is upload or download. Either only enqueues, and takes effect by
// the next flush.
type direction func(*queue, remote) error

func upload(q *queue, r remote) error {
	if r.pinned || q.limits.SharedHost {
		return q.stream.Upload(r.buffer, r.offset, r.host)
	}
	return q.stage(r, func(r remote, staged []byte) error {
		copy(staged, r.host)
		return q.stream.Upload(r.buffer, r.offset, staged)
	})
}

func download(q *queue, r remote) error {
	if r.pinned || q.limits.SharedHost {
		return q.stream.Download(r.host, r.buffer, r.offset)
	}
	return q.stage(r, func(r remote, staged []byte) error {
		err := q.stream.Download(staged, r.buffer, r.offset)
		if err == nil {
			q.pending = append(q.pending, delivery{r.host, staged})
		}
		return err
	})
}

// stage hands out staging for each part of r, and flushes whenever that is full.
func (q *queue) stage(r remote, move func(part remote, staged []byte) error) (err error) {
	if q.staging == nil {
		if q.staging, err = q.alloc(stagingBytes, gpu.Pinned); err != nil {
			return err
		}
	}
	for at := 0; at < len(r.host); {
		if q.staged == stagingBytes {
			if err := q.flush(); err != nil {
				return err
			}
		}
		n := min(len(r.host)-at, stagingBytes-q.staged)
		staged := q.staging.Host[q.staged:][:n]
		q.staged += (n + stagingAlign - 1) &^ (stagingAlign - 1)
		if err := move(r.part(at, at+n), staged); err != nil {
			return err
		}
		at += n
	}
	return nil
}

// flush waits for the stream, and completes the downloads.
func (q *queue) flush() error {
	err := q.stream.Wait()
	if err == nil {
		for _, d := range q.pending {
			copy(d.dst, d.staged)
		}
	}
	clear(q.pending)
	q.pending, q.staged = q.pending[:0], 0
	return err
}

// transfer is a direction for any size. A large one alternates between two
// queues, so that the host fills or empties one's staging while the bus moves
// the other's.
func (q *queue) transfer(move direction, r remote) error {
	if len(r.host) <= stagingBytes || r.pinned || q.limits.SharedHost {
		return move(q, r)
	}
	return q.alternate(len(r.host), stagingBytes, (*queue).flush, func(q *queue, from, to int) error {
		return move(q, r.part(from, to))
	})
}

// alternate enqueues [0, n) in chunks, on q and a partner in turn. Whatever q
// held has ended before the first; await ends a queue's chunk before its next.
func (q *queue) alternate(n, chunk int, await func(*queue) error, enqueue func(q *queue, from, to int) error) error {
	if err := q.flush(); err != nil {
		return err
	}
	return q.withQueue(func(partner *queue) (err error) {
		now, next := q, partner
		for from := 0; from < n && err == nil; from += chunk {
			if err = enqueue(now, from, min(n, from+chunk)); err == nil {
				_, err = now.stream.Done()
			}
			if now, next = next, now; err == nil && from > 0 {
				err = await(now)
			}
		}
		for _, q := range [...]*queue{now, next} {
			if late := await(q); err == nil {
				err = late
			}
		}
		return err
	})
}
