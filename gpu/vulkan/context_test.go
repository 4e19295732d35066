package vulkan

import (
	"errors"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/vk"
	"github.com/granary/granary/internal/testing/testenv"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openAs opens the first device as if its driver had said something else.
func openAs(t *testing.T, change func(*vk.Physical)) *session {
	t.Helper()
	testenv.Lavapipe(t)
	testenv.Backend(t, Backend())
	d, err := Disguised{Change: change}.device(t.Context())
	noError(t, err)
	c, err := open(d.Physical, false)
	noError(t, err)
	t.Cleanup(func() { noError(t, c.Close()) })
	return c
}

func TestAllocationsKeepToTheDevicesLimits(t *testing.T) {
	c := openAs(t, func(p *vk.Physical) { p.Allocations = 1 })
	for range 2 {
		b, err := c.Alloc(8, gpu.Device)
		noError(t, err)
		if _, err := c.Alloc(8, gpu.Device); !errors.Is(err, gpu.ErrOutOfMemory) {
			t.Fatalf("one allocation too many: got %v", err)
		}
		noError(t, c.Free(b))
	}
}

func TestWorkThatTheDriverDropsIsAFailure(t *testing.T) {
	c := openAs(t, func(p *vk.Physical) { p.SharedHost, p.Resets = false, true })
	b, err := c.Alloc(8, gpu.Device)
	noError(t, err)
	s, err := c.newStream()
	noError(t, err)
	defer func() { noError(t, s.Close()) }()
	fill := func() error { return errors.Join(s.Fill(b, 0, 8, []byte{1}), s.Wait()) }
	noError(t, fill())
	// The stream submits the batch again as it stands, so its fence is signalled with nothing done.
	noError(t, s.batch.Record(nil))
	if err := fill(); !errors.Is(err, gpu.ErrFailed) {
		t.Errorf("got %v", err)
	}
}
