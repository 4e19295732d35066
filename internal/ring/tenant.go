package ring

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/ring/timeline"
)

// A Tenant uses a site without an engine: it has memory there, and code that runs
// passes. It ends with the site, or when a launch fails. The device cannot restart
// until it has freed all that and left.
type Tenant struct {
	*life
	Traits gpu.RingTraits
	site   *Site
}

// Enter returns a new tenant, which counts as one ring.
func (l *Handle) Enter() (*Tenant, error) {
	driver, err := l.site.ringDriver()
	if err == nil {
		err = l.site.enter(1)
	}
	if err != nil {
		return nil, err
	}
	return &Tenant{newLife(l.site.life), driver.RingTraits(), l.site}, nil
}

// Own makes a tenant end with the handle's owner, if it has one.
func (l *Handle) Own(t *Tenant) error { return l.own(t.life) }

// Context ends when the tenant does.
func (t *Tenant) Context() context.Context { return t.ctx }

// End ends the tenant, which must still leave.
func (t *Tenant) End(why error) { t.end(why) }

// Leave is the tenant's last call.
func (t *Tenant) Leave() {
	t.end(ErrClosed)
	t.site.leave(1)
}

// Count adds some rings to the device's totals, until stop.
func (t *Tenant) Count(c Counted) (stop func()) {
	t.site.totals.enter(c)
	return func() { t.site.totals.leave(c) }
}

// Memory is a tenant's, and starts as zeros.
type Memory struct {
	gpu.Memory
	Size   int
	block  *pool.Block
	device *device
}

// Alloc returns memory of the device's own.
func (t *Tenant) Alloc(size int) (*Memory, error) {
	block, memory, err := t.site.device.allocShared(size, gpu.Device)
	if err != nil {
		return nil, err
	}
	return &Memory{memory, size, block, t.site.device}, nil
}

func (m *Memory) Read(offset int, to []byte) error {
	return m.device.guard(func() error { return m.Memory.Read(offset, to) })
}

func (m *Memory) Write(offset int, from []byte) error {
	return m.device.guard(func() error { return m.Memory.Write(offset, from) })
}

// Region returns n elements of a size, for a Grouping.
func (m *Memory) Region(offset uint64, n, size int) pool.Region {
	return pool.Region{Block: m.block, Offset: int(offset), Bytes: n * size, Len: n}
}

// Groups reports whether the device should group so many keys among so many lanes, and not the host.
func (t *Tenant) Groups(keys, lanes int) bool {
	return t.Traits.Mode != gpu.RingOnHost && t.site.device.groups(keys, lanes)
}

// Group has the device do a grouping. If that cannot but is sound, done is false and the host must.
func (t *Tenant) Group(g Grouping) (done bool, err error) {
	if err = t.site.device.tryGroup(t.ctx, g); errors.Is(err, errNoRounds) {
		return false, nil
	}
	return err == nil, err
}

// Release gives the memory back. It takes nil too.
func (m *Memory) Release() {
	if m != nil {
		_ = m.block.Free() // nobody else frees it, so this is the first time
		m.block.Release()
	}
}

// Code is handlers that are loaded to run passes.
type Code struct {
	Shape *layout.Shape
	// Specs and Sizes have their defaults filled in, but for Lanes.
	Specs []Spec
	Sizes Sizes
	// Outputs are by the number that a publication has.
	Outputs []ir.Handle
	kernel  *kernel
}

// Load compiles handlers. Of their buffers it needs only the sizes.
func (t *Tenant) Load(ctx context.Context, specs []Spec) (*Code, error) {
	p, err := newPlan(gpu.RingTraits{Workers: 1}, specs)
	if err != nil {
		return nil, err
	}
	p.shape.Passes = true
	k := &kernel{plan: p, device: t.site.device, life: t.life, args: make([]gpu.Memory, layout.Args)}
	if err := k.load(ctx); err != nil {
		return nil, fmt.Errorf("ring %s: %w", p.name(), err)
	}
	c := &Code{p.shape, p.specs, p.sizes, p.outputs, k}
	c.Sizes.Lanes = 0
	for _, s := range specs {
		c.Sizes.Lanes = max(c.Sizes.Lanes, s.Lanes)
	}
	return c, nil
}

// Launch runs the pass that is in work memory. Several may run at once.
func (c *Code) Launch(l *gpu.RingLaunch) error {
	c.kernel.launch(l)
	return c.kernel.life.Err()
}

// Explain words the failure in the reply to a record.
func (c *Code) Explain(ring int, record, reply []byte) *Fault {
	return c.kernel.explain(ring, record, reply)
}

// Rules returns those by which the rings keep time, on each of so many shards.
func (c *Code) Rules(shards int) *timeline.Rules {
	rings := make([]timeline.Ring, len(c.Specs))
	for i, s := range c.Specs {
		rings[i] = timeline.Ring{AsTheyCome: s.AsTheyCome}
		for j, h := range s.Code.Handles {
			if h.Kind == ir.Target {
				rings[i].Targets = append(rings[i].Targets, c.Shape.Rings[i].Links[j])
			}
		}
	}
	return timeline.NewRules(c.kernel.clock, shards, rings)
}

// Audience returns a new one for the rings.
func (c *Code) Audience() *Audience { return newAudience(c.kernel.plan, c.kernel.life, c.kernel.log) }

// CheckVariables returns an error if the code was compiled from a variable that has changed since.
func (c *Code) CheckVariables() error {
	if c.kernel.linked != nil {
		return nil
	}
	return VariablesOf(c.Specs...).Check()
}

// CopyBuffer writes the elements that are bound to a buffer.
func CopyBuffer(ctx context.Context, r pool.Region, to io.Writer) error {
	bytes := r.Host
	if r.Block != nil {
		bytes = make([]byte, r.Bytes)
		if err := r.Block.Copy(func(m gpu.Memory) error { return pool.Under(ctx, m).Read(r.Offset, bytes) }); err != nil {
			return err
		}
	}
	_, err := to.Write(bytes)
	return err
}

// Close unloads the code.
func (c *Code) Close() { c.kernel.close() }
