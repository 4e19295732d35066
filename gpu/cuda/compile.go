package cuda

import (
	"context"
	"errors"
	"runtime"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/driver/accel"
	"github.com/granary/granary/internal/driver/blas"
	"github.com/granary/granary/internal/driver/cuda/driver"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
)

// A target is what a child must know to make a cubin. It opens the driver only for PTX.
type target struct {
	NVRTC, Arch string
	Driver      string
	Device      driver.Device
}

var compiler = accel.Compiler[target]{Name: name, Build: build}

func init() { compiler.Serve() }

func (s *session) Compile(ctx context.Context, src accel.Source) (image []byte, log string, err error) {
	switch ptx := src.Dialect == gpu.PTX; {
	case src.Dialect == blas.Dialect:
		return nil, "", nil
	case ptx && strings.ContainsRune(src.Text, 0):
		return nil, "", &gpu.CompileError{Log: "the PTX holds a NUL byte"}
	case ptx && !strings.Contains(src.Text, ".version"):
		// The driver tells PTX from a cubin by its first bytes, and trusts a cubin's sizes.
		return nil, "", &gpu.CompileError{Log: "the PTX has no .version directive"}
	case ptx && s.exclusive:
		// A child could not use the card, so Load assembles it. Raw code is trusted.
		return []byte(src.Text), "", nil
	}
	return compiler.Compile(ctx, target{s.compiler.Path, s.compiler.Arch, s.lib.Path, s.device}, src)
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
