package vulkan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/emit/spirv"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/signals"
	"github.com/granary/granary/internal/driver/vk"
)

// A pipeline is a loaded function.
type pipeline struct {
	*vk.Pipeline
	device  *vk.Device
	threads int
	tables  *vk.Buffer
}

// A target is what a child must know to find a device and compile for it.
type target struct {
	Model string
	Mends bool
}

// The child runs no kernel, so lavapipe needs no threads there.
var compiler = accel.Compiler[target]{Name: name, Env: []string{"LP_NUM_THREADS=0"}, Build: build}

func init() { compiler.Serve() }

// Compile's image is the driver's pipeline cache.
func (c *session) Compile(ctx context.Context, s accel.Source) (image []byte, log string, err error) {
	if _, _, err := c.read(s); err != nil {
		return nil, "", err
	}
	return compiler.Compile(ctx, target{c.device.Model, c.mends}, s)
}

// sessions has a child's one for each target.
var sessions sync.Map

func build(t target, s accel.Source) (image []byte, log string, err error) {
	c, ok := sessions.Load(t)
	if !ok {
		all, err := vk.List()
		i := slices.IndexFunc(all, func(p *vk.Physical) bool { return p.Model == t.Model })
		if i < 0 {
			return nil, "", errors.Join(err, fmt.Errorf("it finds no device %s; restart the program after a change of drivers", t.Model))
		}
		if c, err = open(all[i], t.Mends); err != nil {
			return nil, "", err
		}
		sessions.Store(t, c)
	}
	p, image, err := c.(*session).load(s, nil)
	if err != nil {
		return nil, "", err
	}
	return image, "", p.Close()
}

// read refuses a module that does not fit, which Vulkan would not.
func (c *session) read(s accel.Source) (vk.Shader, spirv.Manifest, error) {
	d := c.device
	var promises [2]spirv.Promises
	for i := range promises {
		promises[i] = spirv.Promises{Denormals: d.KeepsDenormals[i], Specials: d.KeepsSpecials[i], RoundEven: d.RoundsEven[i]}
	}
	words, m, err := spirv.Open(s.Text, promises)
	switch most := min(d.Threads, abi.MaxThreads); {
	case err != nil:
		err = &gpu.CompileError{Log: err.Error()}
	case m.Threads < 1 || m.Threads > most:
		err = fmt.Errorf("a group of %d work-items does not fit %s, which runs groups of at most %d; use a smaller group", m.Threads, d.Name, most)
	case m.Depth > spirv.MaxDepth && d.Kind == vk.Software:
		err = fmt.Errorf("%w: its branches or loops nest %d deep, and %s runs only %d rightly; flatten them", errors.ErrUnsupported, m.Depth, d.Name, spirv.MaxDepth)
	case m.Shared > d.SharedBytes:
		err = fmt.Errorf("a group shares %d bytes, and %s has %d for that; share less", m.Shared, d.Name, d.SharedBytes)
	}
	switches := []bool{spirv.Serial: slices.Contains(s.Defines, abi.SerialMacro+"=1"), spirv.Mend: c.mends, spirv.Spread: d.Kind == vk.Software}
	return vk.Shader{Words: words, Entry: spirv.Entry, Switches: switches}, m, err
}

func (c *session) Load(s accel.Source, image []byte) (accel.Function, error) {
	p, _, err := c.load(s, bytes.Clone(image)) // which aligns it
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (c *session) load(s accel.Source, kept []byte) (p *pipeline, keep []byte, err error) {
	defer signals.Guard()()
	shader, manifest, err := c.read(s)
	if err != nil {
		return nil, nil, err
	}
	p = &pipeline{device: c.device, threads: manifest.Threads}
	if p.Pipeline, keep, err = c.device.Compile(shader, kept); err != nil {
		return nil, nil, err
	}
	if len(manifest.Tables) > 0 {
		if p.tables, err = c.device.Alloc(len(manifest.Tables), vk.Inbox); err == nil {
			copy(p.tables.Host, manifest.Tables)
		}
	}
	if err == nil && c.device.Kind == vk.Software { // lavapipe makes machine code at the first launch, though it be empty
		err = c.once(p, accel.Shape{Group: [3]int{1, 1, 1}})
	}
	if err != nil {
		return nil, nil, errors.Join(err, p.Close())
	}
	return p, keep, nil
}

// once runs a launch on a stream of its own.
func (c *session) once(p *pipeline, shape accel.Shape, args ...accel.Value) error {
	s, err := c.newStream()
	if err != nil {
		return err
	}
	return errors.Join(s.Launch(p, shape, args), s.Close())
}

func (p *pipeline) tablesAt() uint64 {
	if p.tables == nil {
		return 0
	}
	return uint64(p.tables.Address)
}

func (p *pipeline) Occupancy() accel.Occupancy {
	return accel.Occupancy{MaxGroup: p.threads, BestGroup: p.threads}
}

func (p *pipeline) Close() error {
	p.device.Unload(p.Pipeline)
	p.device.Free(p.tables)
	return nil
}
