package accel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
)

type module struct {
	driver *driver
	code   gpu.Code
	source Source
	plain  *function
	// polls is abi.Grid.Polls.
	polls int64
	// pace is for launches in parallel, and serialPace for those in index order.
	pace, serialPace pace

	// serial is loaded for the first launch whose arguments overlap, by whoever
	// holds the place in loading.
	serial  atomic.Pointer[function]
	loading chan struct{}
}

func (d *driver) Load(ctx context.Context, code gpu.Code) (gpu.Module, error) {
	m := &module{driver: d, code: code, polls: math.MaxInt64, loading: make(chan struct{}, 1)}
	m.source = Source{Name: code.Name, Entry: abi.GPUEntry, Text: code.Source, Dialect: d.info.Dialect, Fast: code.Fast}
	if raw := code.Raw; raw != nil {
		m.source = Source{Name: code.Name, Entry: code.Name, Text: code.Source, Dialect: raw.Dialect, Defines: raw.Defines, Raw: true}
	} else if code.Work == 0 {
		stoppable, err := d.seesHost(ctx)
		if err != nil {
			return nil, err
		}
		if !stoppable {
			m.polls = max(1, d.steps/abi.PollSteps)
		}
	}
	var err error
	if m.plain, err = d.function(ctx, m.source); err != nil {
		return nil, err
	}
	if err := m.fitStack(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	group := m.code.Lanes
	if code.UsesGroups {
		group = volume(code.Group)
	}
	if group < 0 || group > m.plain.fit.MaxGroup || code.UsesGroups && !within(code.Group, d.limits.Group) {
		return nil, errors.Join(m.tooLarge(group), m.Close())
	}
	// Less than a few waves of groups would leave the device partly idle.
	least := d.info.Units * max(group, m.plain.fit.BestGroup)
	if d.info.Features.Has(gpu.Accelerator) {
		least = d.info.Units * waveItems * 4
	}
	m.pace.start(least, code.Work == 0)
	m.serialPace.start(1, code.Work == 0)
	return m, nil
}

// fitStack keeps a group's local arrays within Limits.GroupPrivate. The driver
// would accept a group that is too large, and overflow its thread's stack.
func (m *module) fitStack() error {
	limit, each := m.driver.limits.GroupPrivate, m.code.PrivateBytes
	if limit == 0 || each == 0 {
		return nil
	}
	room, least := limit/each, 1
	if m.code.UsesGroups {
		least = volume(m.code.Group)
	}
	if least > room {
		return fmt.Errorf("a group of %d work-items with %d bytes of local arrays each does not fit %s, which has %d bytes of a thread's stack for them; "+
			"use a smaller group, smaller arrays or a scratch slice, or raise ulimit -s", least, each, m.driver.info.ID, limit)
	}
	room = 1 << (bits.Len(uint(room)) - 1)
	m.code.Lanes, m.plain.fit.BestGroup = min(m.code.Lanes, room), min(m.plain.fit.BestGroup, room)
	return nil
}

// waveItems is the most work-items that a GPU's compute unit holds at once.
const waveItems = 2048

// Starting a thread and working out its index and addresses costs as much as a
// short kernel, so a thread of one takes up to maxItemsPerThread work-items, while
// that leaves minWaves for the device to balance.
const shortKernel, maxItemsPerThread, minWaves = 1000, 2 * abi.Unroll, 2

// MostItemsPerThread is the work-items that a CUDA or HIP thread has, in a large enough launch.
func MostItemsPerThread(code *gpu.Code) int {
	if code.UsesGroups || code.Work == 0 || code.Work > shortKernel {
		return 1
	}
	return maxItemsPerThread
}

func (m *module) itemsPerThread(b box) int {
	if m.source.Dialect != gpu.CUDAC && m.source.Dialect != gpu.HIPC {
		return 1
	}
	n := max(1, min(b.items()/(m.driver.info.Units*waveItems*minWaves), b.groups()[0], (b.end[0]-b.first[0])/abi.Stride, MostItemsPerThread(&m.code)))
	if n > abi.Unroll {
		n -= n % abi.Unroll
	}
	return n
}

func (m *module) tooLarge(group int) error {
	return fmt.Errorf("a group of %d work-items does not fit %s, which runs this kernel in groups of at most %d, and %v along the axes; use a smaller group",
		group, m.driver.info.ID, m.plain.fit.MaxGroup, m.driver.limits.Group)
}

func (m *module) Log() string { return m.plain.log }

func (m *module) Close() error {
	err := m.driver.graphs.drop(m.driver, 0, func(r *replay) bool { return slices.Contains(r.modules, m) })
	return errors.Join(err, m.driver.unload(m.plain), m.driver.unload(m.serial.Load()))
}

func (m *module) loadSerial(ctx context.Context) (*function, error) {
	select {
	case m.loading <- struct{}{}:
		defer func() { <-m.loading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f := m.serial.Load(); f != nil {
		return f, nil
	}
	s := m.source
	s.Defines = []string{abi.SerialMacro + "=1"}
	f, err := m.driver.function(ctx, s)
	m.serial.Store(f)
	return f, err
}

// group shapes a work-group of the tuned or else the best size to a range, as
// wide as it goes along x, where neighbours share cache lines.
func (m *module) group(size [3]int) [3]int {
	if m.code.Raw == nil && m.code.Group == one && !m.driver.info.Features.Has(gpu.Accelerator) {
		return one // each has a long stretch of work
	}
	left := m.code.Lanes
	if left == 0 {
		left = m.plain.fit.BestGroup
	}
	g, limit := one, m.driver.limits.Group
	if size[1] == 1 && size[2] == 1 {
		// Some drivers compile a kernel again for each shape.
		return [3]int{min(left, limit[0]), 1, 1}
	}
	for axis := range g {
		for g[axis] < size[axis] && 2*g[axis] <= limit[axis] && left >= 2 {
			g[axis], left = 2*g[axis], left/2
		}
	}
	return g
}
