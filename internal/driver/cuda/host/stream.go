package host

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/driver"
)

// spinTime is how long Wait polls before it sleeps. The driver's own wait spins
// for as long as the kernel runs, and waking from a sleep takes several times as
// long as a short kernel.
const spinTime = time.Millisecond

type stream struct {
	*session
	handle driver.Stream
	// start and end surround a timed launch, and Wait sleeps on wake.
	start, end, wake driver.Event
	launch           driver.Launch
}

var _ interface {
	accel.PeerStream
	accel.AdviceStream
} = (*stream)(nil)

func (s *session) NewStream() (accel.Stream, error) {
	q := &stream{session: s}
	var err error
	if q.handle, err = s.lib.NewStream(); err != nil {
		return nil, s.watch(err)
	}
	for event, flags := range map[*driver.Event]driver.EventFlags{&q.start: driver.TimingEvent, &q.end: driver.TimingEvent, &q.wake: driver.SleepingEvent} {
		if *event, err = s.lib.NewEvent(flags); err != nil {
			return nil, errors.Join(s.watch(err), q.Close())
		}
	}
	return q, nil
}

func (q *stream) Close() error {
	err := q.lib.CloseStream(q.handle)
	for _, event := range []driver.Event{q.start, q.end, q.wake} {
		if event != 0 {
			err = cmp.Or(err, q.lib.CloseEvent(event))
		}
	}
	return q.watch(err)
}

func at(b *accel.Buffer, offset int) driver.Pointer {
	if b == nil {
		return 0
	}
	return driver.Pointer(b.Handle + uintptr(offset))
}

func (q *stream) Upload(dst *accel.Buffer, offset int, src []byte) error {
	return q.watch(q.lib.Upload(q.handle, at(dst, offset), src))
}

func (q *stream) Download(dst []byte, src *accel.Buffer, offset int) error {
	return q.watch(q.lib.Download(q.handle, dst, at(src, offset)))
}

func (q *stream) Copy(dst *accel.Buffer, offset int, src *accel.Buffer, srcOffset, size int) error {
	return q.watch(q.lib.Copy(q.handle, at(dst, offset), at(src, srcOffset), size))
}

func (q *stream) CopyPeer(dst *accel.Buffer, offset int, from accel.Context, src *accel.Buffer, srcOffset, size int) error {
	other, ok := from.(*session)
	if !ok {
		return errors.ErrUnsupported
	}
	if other.card == q.card {
		return q.Copy(dst, offset, src, srcOffset, size)
	}
	// A lost source is not this card's loss: going through the host lets its own driver say so.
	if _, linked := q.linked.Load(other.card); !linked || other.lost.Load() != nil {
		return fmt.Errorf("%w: %s cannot reach the memory of %s", errors.ErrUnsupported, q.info.ID, other.info.ID)
	}
	return q.watch(q.lib.CopyPeer(q.handle, at(dst, offset), q.current, at(src, srcOffset), other.current, size))
}

func (q *stream) Fill(dst *accel.Buffer, offset, size int, pattern []byte) error {
	return q.watch(q.lib.Fill(q.handle, at(dst, offset), size, pattern))
}

func (q *stream) Advise(b *accel.Buffer, offset, size int, advice gpu.Advice) error {
	p, place := at(b, offset), q.device
	if advice == gpu.PrefetchToHost || advice == gpu.PreferHost {
		place = driver.Host
	}
	switch advice {
	case gpu.PrefetchToDevice, gpu.PrefetchToHost:
		return q.watch(q.lib.Prefetch(q.handle, p, size, place))
	case gpu.PreferDevice, gpu.PreferHost:
		return q.watch(q.lib.Advise(p, size, driver.PreferredLocation, place))
	case gpu.ReadMostly:
		return q.watch(q.lib.Advise(p, size, driver.ReadMostly, place))
	}
	return fmt.Errorf("there is no advice %d; use a constant of package gpu", advice)
}

func (q *stream) Launch(loaded accel.Function, shape accel.Shape, args []accel.Value) error {
	if p, ok := loaded.(*product); ok {
		return p.enqueue(q, shape.Timed, args)
	}
	f := loaded.(*function)
	k := &q.launch
	if err := f.describe(k, shape, args); err != nil {
		return err
	}
	if shape.Timed {
		if err := q.lib.Record(q.handle, q.start); err != nil {
			return q.watch(err)
		}
	}
	if err := q.lib.Launch(q.handle, f.handle, k); err != nil || !shape.Timed {
		return q.watch(err)
	}
	return q.watch(q.lib.Record(q.handle, q.end))
}

// describe fills k with a launch of the function.
func (f *function) describe(k *driver.Launch, shape accel.Shape, args []accel.Value) error {
	if err := f.checkLaunch(shape, args); err != nil {
		return err
	}
	k.Reset()
	k.Grid, k.Block, k.SharedBytes = shape.Groups, shape.Group, shape.SharedBytes
	for _, arg := range args {
		if arg.Bytes != nil {
			k.AddValue(arg.Bytes)
		} else {
			k.AddPointer(at(arg.Buffer, arg.Offset))
		}
	}
	return nil
}

func (q *stream) Done() (bool, error) {
	done, err := q.lib.Done(q.handle)
	return done, q.watch(err)
}

func (q *stream) Wait() error {
	for start := time.Now(); time.Since(start) < spinTime; {
		if done, err := q.Done(); done || err != nil {
			return err
		}
	}
	if err := q.lib.Record(q.handle, q.wake); err != nil {
		return q.watch(err)
	}
	return q.watch(q.lib.WaitEvent(q.wake))
}

func (q *stream) Elapsed() (time.Duration, error) {
	elapsed, err := q.lib.Elapsed(q.start, q.end)
	return elapsed, q.watch(err)
}
