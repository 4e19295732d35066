package host

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/gpu/nvml"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
)

// CUDA is the back end for NVIDIA's cards.
var CUDA gpu.Backend = &backend{"cuda", driver.Load, describeNVIDIA}

const (
	// oldestArch is the first whose threads make progress independently and can
	// order their accesses with the host's, both of which rings need.
	oldestArch = 70
	// watchdog is the shortest time after which a display's driver kills a kernel.
	watchdog = 2 * time.Second
)

func describeNVIDIA(c *card) (err error) {
	get := c.attributes(&err)
	major, minor := get(driver.CapabilityMajor), get(driver.CapabilityMinor)
	c.info.Capability, c.info.Dialect = fmt.Sprintf("%d.%d", major, minor), gpu.CUDAC
	if get(driver.KernelTimeout) != 0 {
		c.limits.Watchdog = watchdog
		c.info.Note = "it drives a display, whose watchdog ends long kernels"
	}
	c.sharedBytes = get(driver.MaxSharedBytes)
	mode, unified := get(driver.ComputeMode), get(driver.UnifiedAddressing) != 0
	exclusive := mode == driver.ComputeModeExclusive
	c.arch = 10*major + minor
	switch {
	case err != nil:
		return err
	case c.arch < oldestArch:
		return fmt.Errorf("it has compute capability %s, and 7.0 is the oldest that will do; use it as device opencl", c.info.Capability)
	case mode == driver.ComputeModeProhibited:
		return fmt.Errorf("its compute mode is prohibited; run nvidia-smi -c DEFAULT")
	case !unified:
		return fmt.Errorf("it lacks unified addressing; use it as device opencl")
	}
	found, err := nvrtc.Find(c.arch, c.lib.Version)
	if err != nil {
		return err
	}
	if found.PTX() && exclusive {
		return fmt.Errorf("NVRTC %s does not know sm_%d, and its compute mode keeps out the process that would assemble PTX; install a later NVRTC, or run nvidia-smi -c DEFAULT",
			nvrtc.Release(found.Version), c.arch)
	}
	// The driver's part is to assemble PTX.
	c.limits.Compiler = fmt.Sprint(found.Path, found.Version, found.Options(nvrtc.Source{}), found.Options(nvrtc.Source{Fast: true}), c.lib.Version, c.arch, exclusive)
	t := target{found.Path, found.Arch, c.lib.Path, c.device}
	c.compile = func(ctx context.Context, src accel.Source) ([]byte, string, error) {
		return t.compile(ctx, src, exclusive)
	}
	busID, _ := c.lib.BusID(c.device) // a card on no PCI bus lacks only its sensor
	uuid, _ := c.lib.UUID(c.device)
	c.openSensor = func() (*nvml.Sensor, error) { return nvml.OpenInstance(busID, uuid) }
	return nil
}

// A target is what a child must know to make a cubin. It opens the driver only for PTX.
type target struct {
	NVRTC, Arch string
	Driver      string
	Device      driver.Device
}

var compiler = accel.Compiler[target]{Name: "cuda", Build: build}

func init() { compiler.Serve() }

// compile is told whether the card is exclusive to one process.
func (t target) compile(ctx context.Context, src accel.Source, exclusive bool) (image []byte, log string, err error) {
	switch ptx := src.Dialect == gpu.PTX; {
	case src.Dialect == blas.Dialect:
		return nil, "", nil
	case ptx && strings.ContainsRune(src.Text, 0):
		return nil, "", &gpu.CompileError{Log: "the PTX holds a NUL byte"}
	case ptx && !strings.Contains(src.Text, ".version"):
		// The driver tells PTX from a cubin by its first bytes, and trusts a cubin's sizes.
		return nil, "", &gpu.CompileError{Log: "the PTX has no .version directive"}
	case ptx && exclusive:
		// A child could not use the card, so Load assembles it. Raw code is trusted.
		return []byte(src.Text), "", nil
	}
	return compiler.Compile(ctx, t, src)
}

func build(t target, src accel.Source) (image []byte, log string, err error) {
	if src.Dialect == gpu.PTX {
		image, err = t.assemble(src.Text)
		return image, "", err
	}
	c := nvrtc.Compiler{Arch: t.Arch}
	if c.Library, err = nvrtc.Open(t.NVRTC); err != nil {
		return nil, "", err
	}
	image, log, err = c.Compile(nvrtc.Source{Name: src.Name + ".cu", Text: src.Text, Fast: src.Fast, Defaults: src.Raw, Defines: src.Defines})
	switch {
	case errors.Is(err, nvrtc.ErrRejected):
		err = &gpu.CompileError{Log: log}
	case err == nil && c.PTX():
		image, err = t.assemble(strings.TrimRight(string(image), "\x00"))
	}
	return image, log, err
}

// assemble does what loading PTX would, which can take as long as making it.
func (t target) assemble(ptx string) (cubin []byte, err error) {
	lib, err := driver.Open(t.Driver)
	if err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	current, err := lib.Retain(t.Device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lib.SetCurrent(0), lib.Release(t.Device)) }()
	if err := lib.SetCurrent(current); err != nil {
		return nil, err
	}
	cubin, log, err := lib.Assemble(ptx)
	if errors.Is(err, driver.ErrImage) || err != nil && log != "" {
		err = &gpu.CompileError{Log: err.Error() + "\n" + log}
	}
	return cubin, err
}
