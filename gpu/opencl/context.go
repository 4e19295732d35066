package opencl

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
)

// svmAlign is the widest type's alignment, which every driver can give.
const svmAlign = 128

// A session is an OpenCL context with one device.
type session struct {
	*device
	context uintptr

	// mapper is a queue for mapping pinned memory, behind no kernel.
	mapping sync.Mutex
	mapper  uintptr
}

func (d *device) open() (*session, error) {
	defer signals.Guard()()
	properties, id := [3]uintptr{clContextPlatform, d.platform}, d.id
	context, s := cl.CreateContext.create(uintptr(unsafe.Pointer(&properties)), 1, uintptr(unsafe.Pointer(&id)), 0, 0)
	if err := s.check("creating a context"); err != nil {
		return nil, err
	}
	c := &session{device: d, context: context}
	if c.mapper, s = cl.CreateCommandQueue.create(context, d.id, 0); s != 0 {
		return nil, errors.Join(s.check("creating a queue"), cl.ReleaseContext.call(context).check("releasing the context"))
	}
	return c, nil
}

// Bind has nothing to do: OpenCL's objects belong to no thread.
func (c *session) Bind() error { return nil }

func (c *session) Close() error {
	return errors.Join(cl.ReleaseCommandQueue.call(c.mapper).check("releasing a queue"), cl.ReleaseContext.call(c.context).check("releasing the context"))
}

// shared reports whether b is shared virtual memory, whose handle is its address.
func shared(b *accel.Buffer) bool { return b.Kind == gpu.Mapped || b.Kind == gpu.Unified }

func hostBytes(address uintptr, size int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

func (c *session) Alloc(size int, kind gpu.Kind) (*accel.Buffer, error) {
	if uint64(size) > c.maxAlloc {
		return nil, fmt.Errorf("%w: %s takes at most %d bytes in one allocation, not %d; split the data", gpu.ErrOutOfMemory, c.info.ID, c.maxAlloc, size)
	}
	b := &accel.Buffer{Kind: kind}
	if shared(b) {
		if b.Handle = invoke(cl.SVMAlloc, []uintptr{c.context, clMemReadWrite | clMemSVMFineGrainBuffer | clMemSVMAtomics, uintptr(size), svmAlign}); b.Handle == 0 {
			return nil, fmt.Errorf("%w: %s has no room for %d bytes of %v memory", gpu.ErrOutOfMemory, c.info.ID, size, kind)
		}
		b.Host = hostBytes(b.Handle, size)
		return b, nil
	}
	flags := uintptr(clMemReadWrite)
	if kind == gpu.Pinned {
		flags |= clMemAllocHostPtr
	}
	var s status
	if b.Handle, s = cl.CreateBuffer.create(c.context, flags, uintptr(size), 0); s == 0 && kind == gpu.Pinned {
		// It stays mapped, and serves copies by its address: the way to pinned
		// memory that the vendors' guides agree on.
		c.mapping.Lock()
		defer c.mapping.Unlock()
		var address uintptr
		if address, s = cl.EnqueueMapBuffer.create(c.mapper, b.Handle, 1, clMapRead|clMapWrite, 0, uintptr(size), 0, 0, 0); s == 0 {
			b.Host = hostBytes(address, size)
		} else {
			cl.ReleaseMemObject.call(b.Handle) //nolint:errcheck // the first error says more
		}
	}
	if s == clOutOfResources {
		s = clMemObjectAllocationFailure
	}
	if s != 0 {
		return nil, s.check(fmt.Sprintf("allocating %d bytes of %v memory", size, kind))
	}
	return b, nil
}

func (c *session) Free(b *accel.Buffer) error {
	if shared(b) {
		invoke(cl.SVMFree, []uintptr{c.context, b.Handle})
		return nil
	}
	var s status
	if b.Kind == gpu.Pinned {
		c.mapping.Lock()
		defer c.mapping.Unlock()
		if s = cl.EnqueueUnmapMemObject.call(c.mapper, b.Handle, uintptr(unsafe.Pointer(&b.Host[0])), 0, 0, 0); s == 0 {
			s = cl.Finish.call(c.mapper)
		}
	}
	return errors.Join(s.check("unmapping memory"), cl.ReleaseMemObject.call(b.Handle).check("freeing memory"))
}
