package main

import (
	"cmp"
	"context"
	_ "embed" // for the baselines
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/driver/vk"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

//go:embed c/baselines.comp
var shaderBaselines string

func init() {
	register(row{name: "vulkan/blackscholes", unit: nsPerItem, baseline: "a hand-written shader with no checks", target: 0.8, prepare: vulkanBlackScholes})
	register(row{name: "vulkan/launch", unit: unit{"ns/launch", true}, baseline: "a bare submit and wait", target: 0.8, prepare: vulkanLaunch})
}

// shaderJob is the Job of c/baselines.comp.
type shaderJob struct {
	slices    [4]uintptr
	rate, vol float32
	count     uint32
}

// A shaderRig is device vulkan, and beside it the same card with one launch of a baseline recorded.
type shaderRig struct {
	device *actors.Device
	bare   *vk.Device
	batch  *vk.Batch
	job    *shaderJob
	undo   []func()
}

// compileShader prefers what "make vulkan" installs.
func compileShader(ctx context.Context, defines ...string) ([]uint32, error) {
	glslang, err := exec.LookPath("bin/vulkan/bin/glslang")
	if err != nil {
		if glslang, err = exec.LookPath("glslangValidator"); err != nil {
			return nil, fmt.Errorf(`%w: glslang is missing; run "make vulkan"`, errNoBaseline)
		}
	}
	dir, err := os.MkdirTemp("", "shader")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	out := filepath.Join(dir, "out.spv")
	cmd := exec.CommandContext(ctx, glslang, append(defines, "--target-env", "vulkan1.2", "-o", out, "--stdin", "-S", "comp")...)
	cmd.Stdin = strings.NewReader(shaderBaselines)
	if log, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("glslang: %w: %s", err, log)
	}
	code, err := os.ReadFile(out)
	words := make([]uint32, len(code)/4)
	if err == nil {
		_, err = binary.Decode(code, binary.LittleEndian, words)
	}
	return words, err
}

// newShaderRig takes the lavapipe of "make vulkan", if that is there and the environment names no driver.
func newShaderRig(ctx context.Context, groups int, defines ...string) (r *shaderRig, err error) {
	words, err := compileShader(ctx, defines...)
	if drivers, _ := filepath.Glob("bin/vulkan/share/vulkan/icd.d/lvp_icd.*.json"); err == nil && len(drivers) > 0 {
		err = os.Setenv("VK_ICD_FILENAMES", cmp.Or(os.Getenv("VK_ICD_FILENAMES"), drivers[0]))
	}
	if err != nil {
		return nil, err
	}
	r = new(shaderRig)
	if r.device, err = actors.Open(ctx, "vulkan", actors.Options{Logger: silence}); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoBaseline, err)
	}
	if err := r.record(words, groups); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *shaderRig) record(words []uint32, groups int) error {
	all, err := vk.List()
	if err == nil {
		r.bare, err = all[slices.IndexFunc(all, func(p *vk.Physical) bool { return p.Name == r.device.Info().Name })].Open()
	}
	if err != nil {
		return err
	}
	r.undo = append(r.undo, r.bare.Close)
	pipeline, _, err := r.bare.Compile(vk.Shader{Words: words, Entry: "main"}, nil)
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() { r.bare.Unload(pipeline) })
	job, err := r.alloc(make([]byte, unsafe.Sizeof(*r.job)))
	if err == nil {
		r.job = (*shaderJob)(unsafe.Pointer(&job.Host[0]))
		r.batch, err = r.bare.NewBatch()
	}
	if err != nil {
		return err
	}
	r.undo = append(r.undo, r.batch.Close)
	return r.batch.Record([]vk.Command{{Pipeline: pipeline, Groups: [3]int{groups, 1, 1}, Constant: uint64(job.Address)}})
}

// alloc gives memory that is the device's own, if the host can reach any such.
func (r *shaderRig) alloc(contents []byte) (*vk.Buffer, error) {
	b, err := r.bare.Alloc(len(contents), vk.Inbox)
	if err == nil {
		copy(b.Host, contents)
		r.undo = append(r.undo, func() { r.bare.Free(b) })
	}
	return b, err
}

func (r *shaderRig) launch(context.Context) error {
	err := r.batch.Submit()
	if err == nil {
		_, err = r.batch.Ended(true)
	}
	return err
}

func (r *shaderRig) close() error {
	for _, undo := range slices.Backward(r.undo) {
		undo()
	}
	return r.device.Close(context.Background())
}

func vulkanBlackScholes(ctx context.Context) (*contest, error) {
	const n, group, rate, vol = 1 << 20, 128, float32(0.03), float32(0.25)
	r, err := newShaderRig(ctx, n/group, fmt.Sprint("-DGROUP=", group))
	if err != nil {
		return nil, err
	}
	values := [4][]float32{uniform[float32](1, n, 50, 150), uniform[float32](2, n, 50, 150), uniform[float32](3, n, 0.1, 5), make([]float32, n)}
	var buffers [4]*memory.Buffer[float32]
	var last *vk.Buffer
	for i, v := range values {
		if buffers[i], err = memory.From(ctx, r.device, v); err == nil {
			last, err = r.alloc(pool.Bytes(v))
		}
		if err != nil {
			return nil, errors.Join(err, r.close())
		}
		r.job.slices[i], r.job.rate, r.job.vol = last.Address, rate, vol
	}
	ours := blackScholesMsg[float32]{Over: kernels.Range(n), Rate: rate, Vol: vol, Spot: buffers[0], Strike: buffers[1], Years: buffers[2], Call: buffers[3]}
	return &contest{
		ours: timed(n, func(ctx context.Context) error { return r.device.Run(ctx, ours) }), baseline: timed(n, r.launch), close: r.close,
		check: func(ctx context.Context) error {
			call := values[3]
			results := writing(call, job{cLoop: "black_scholes"})
			inGo := func() error {
				blackScholesLoop(rate, vol, values[0], values[1], values[2], call)
				return nil
			}
			err := errors.Join(
				results.agree(func() error { return buffers[3].Read(ctx, call) }, inGo),
				results.agree(func() error {
					copy(pool.Bytes(call), last.Host)
					return nil
				}, inGo))
			for _, b := range buffers {
				err = errors.Join(err, b.Free())
			}
			return err
		},
	}, nil
}

func vulkanLaunch(ctx context.Context) (*contest, error) {
	r, err := newShaderRig(ctx, 1, "-DGROUP=1", "-DCOUNT")
	if err != nil {
		return nil, err
	}
	count, err := memory.New[uint64](ctx, r.device, 1)
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	message := countLaunchMsg{Over: kernels.Range(1), Count: count}
	var ours, theirs uint32
	return &contest{
		ours:     timed(1, func(ctx context.Context) error { ours++; return r.device.Run(ctx, message) }),
		baseline: timed(1, func(ctx context.Context) error { theirs++; return r.launch(ctx) }),
		check: func(ctx context.Context) error {
			ran := make([]uint64, 1)
			if err := errors.Join(count.Read(ctx, ran), count.Free()); err != nil || ran[0] != uint64(ours) || r.job.count != theirs {
				return errors.Join(err, fmt.Errorf("%d of our %d launches ran, and %d of the baseline's %d", ran[0], ours, r.job.count, theirs))
			}
			return nil
		},
		close: r.close,
	}, nil
}
