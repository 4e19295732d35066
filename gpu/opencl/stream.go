package opencl

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/granary/granary/internal/driver/accel"
)

// A stream is an in-order command queue.
type stream struct {
	queue uintptr
	// marker, unless 0, is an event after all that is enqueued, and timed is that
	// of the last timed launch.
	marker, timed uintptr
	global, local [3]int
}

func (c *session) NewStream() (accel.Stream, error) {
	queue, s := cl.CreateCommandQueue.create(c.context, c.id, clQueueProfilingEnable)
	if err := s.check("creating a queue"); err != nil {
		return nil, err
	}
	return &stream{queue: queue}, nil
}

func release(event *uintptr) {
	if *event != 0 {
		cl.ReleaseEvent.call(*event) //nolint:errcheck // it fails only for what is no event
		*event = 0
	}
}

func (s *stream) enqueued(result status, doing string) error {
	release(&s.marker)
	return result.check(doing)
}

func (s *stream) Upload(dst *accel.Buffer, offset int, src []byte) error {
	return s.enqueued(cl.EnqueueWriteBuffer.call(s.queue, dst.Handle, 0, uintptr(offset), uintptr(len(src)), uintptr(unsafe.Pointer(&src[0])), 0, 0, 0), "copying to the device")
}

func (s *stream) Download(dst []byte, src *accel.Buffer, offset int) error {
	return s.enqueued(cl.EnqueueReadBuffer.call(s.queue, src.Handle, 0, uintptr(offset), uintptr(len(dst)), uintptr(unsafe.Pointer(&dst[0])), 0, 0, 0), "copying from the device")
}

func (s *stream) Copy(dst *accel.Buffer, offset int, src *accel.Buffer, srcOffset, size int) error {
	return s.enqueued(cl.EnqueueCopyBuffer.call(s.queue, src.Handle, dst.Handle, uintptr(srcOffset), uintptr(offset), uintptr(size), 0, 0, 0), "copying on the device")
}

func (s *stream) Fill(dst *accel.Buffer, offset, size int, pattern []byte) error {
	return s.enqueued(cl.EnqueueFillBuffer.call(s.queue, dst.Handle, uintptr(unsafe.Pointer(&pattern[0])), uintptr(len(pattern)), uintptr(offset), uintptr(size), 0, 0, 0), "filling memory")
}

func (s *stream) Launch(f accel.Function, shape accel.Shape, args []accel.Value) error {
	k := f.(*kernel)
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.bind(args, shape.SharedBytes); err != nil {
		return err
	}
	var local, event unsafe.Pointer
	if s.global, s.local = shape.Groups, shape.Group; shape.Group != [3]int{} {
		local = unsafe.Pointer(&s.local)
		for axis, n := range shape.Group {
			s.global[axis] *= n
		}
	}
	if shape.Timed {
		release(&s.timed)
		event = unsafe.Pointer(&s.timed)
	}
	dimensions := uintptr(3)
	for dimensions > 1 && s.global[dimensions-1] == 1 {
		dimensions--
	}
	switch result := cl.EnqueueNDRangeKernel.call(s.queue, k.handle, dimensions, 0, uintptr(unsafe.Pointer(&s.global)), uintptr(local), 0, 0, uintptr(event)); result {
	case clInvalidWorkGroupSize, clInvalidWorkItemSize, clInvalidGlobalWorkSize:
		return fmt.Errorf("the device refuses the range %v in groups of %v (%w); use another group", s.global, s.local, result)
	default:
		return s.enqueued(result, "launching a kernel")
	}
}

func (s *stream) Done() (bool, error) {
	if s.marker == 0 {
		result := cl.EnqueueMarkerWithWaitList.call(s.queue, 0, 0, uintptr(unsafe.Pointer(&s.marker)))
		if result == 0 {
			result = cl.Flush.call(s.queue)
		}
		if err := result.check("flushing a queue"); err != nil {
			return false, err
		}
	}
	state, err := get[status](about(cl.GetEventInfo, s.marker), clEventCommandExecutionStatus)
	if err == nil && state < clComplete {
		err = state.check("running a command")
	}
	return err == nil && state == clComplete, err
}

func (s *stream) Wait() error { return cl.Finish.call(s.queue).check("waiting for the device") }

func (s *stream) Elapsed() (time.Duration, error) {
	defer release(&s.timed)
	event := about(cl.GetEventProfilingInfo, s.timed)
	start, early := get[int64](event, clProfilingCommandStart)
	end, late := get[int64](event, clProfilingCommandEnd)
	return time.Duration(max(1, end-start)), errors.Join(early, late)
}

func (s *stream) Close() error {
	err := s.Wait()
	release(&s.marker)
	release(&s.timed)
	return errors.Join(err, cl.ReleaseCommandQueue.call(s.queue).check("releasing a queue"))
}
