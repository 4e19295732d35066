package host

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/hiprtc"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
)

// HIP is the back end for AMD's cards.
var HIP gpu.Backend = amd{&backend{"hip", driver.LoadHIP, describeAMD}}

type amd struct{ *backend }

// MayAccelerate is false if there is surely no card. To list the cards loads all of LLVM.
func (amd) MayAccelerate() bool {
	return os.Getenv(driver.HIPVariable) != "" || driver.CheckAMDKernel() == nil
}

// Unproven has each card compared with the CPU before it is used.
func (amd) Unproven() bool { return true }

func describeAMD(c *card) (err error) {
	var t amdTarget
	if t.Arch, err = c.lib.Architecture(c.device); err != nil {
		return err
	}
	c.info.Capability, _, _ = strings.Cut(t.Arch, ":")
	c.info.Dialect = gpu.HIPC
	// A dispatch counts the work-items along an axis in 32 bits.
	c.limits.Items = math.MaxInt32
	// Where the bus has no atomics, a kernel's atomics on the host's memory would be lost.
	if c.attributes(&err)(driver.HostAtomics) == 0 {
		c.info.Features &^= gpu.MappedMemory | gpu.UnifiedMemory
		c.info.Note = "its bus has no atomics, so it has no mapped or unified memory; move it to a slot that has PCIe atomics"
	}
	if err != nil {
		return err
	}
	found, err := hiprtc.Beside(c.lib.Path)
	if err != nil {
		return err
	}
	t.Path = found.Path
	c.limits.Compiler = fmt.Sprint(t.Path, c.lib.Version, hiprtc.Options(t.Arch, nvrtc.Source{}), hiprtc.Options(t.Arch, nvrtc.Source{Fast: true}))
	c.compile = func(ctx context.Context, src accel.Source) ([]byte, string, error) {
		return amdCompiler.Compile(ctx, t, src)
	}
	return nil
}

// An amdTarget is what a child must know to make a code object. It opens only hiprtc.
type amdTarget struct{ Path, Arch string }

// hiprtc would put what these variables hold after our options, and so could change the arithmetic.
var amdCompiler = accel.Compiler[amdTarget]{Name: "hip", Env: []string{"HIPRTC_COMPILE_OPTIONS_APPEND=", "HIPRTC_LINK_OPTIONS_APPEND="}, Build: buildAMD}

func init() { amdCompiler.Serve() }

func buildAMD(t amdTarget, src accel.Source) (image []byte, log string, err error) {
	l, err := hiprtc.Open(t.Path)
	if err != nil {
		return nil, "", err
	}
	s := nvrtc.Source{Name: src.Name + ".hip", Text: src.Text, Fast: src.Fast, Defines: src.Defines}
	if image, log, err = l.Compile(s, hiprtc.Options(t.Arch, s)); errors.Is(err, nvrtc.ErrRejected) {
		err = &gpu.CompileError{Log: log}
	}
	return image, log, err
}
