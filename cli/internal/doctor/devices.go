package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/device/selftest"
)

// hotCelsius is about where cards start to slow themselves down.
const hotCelsius = 85

type inventory struct {
	found   []gpu.Info
	missing []gpu.Missing
}

func (e *checker) devices(ctx context.Context) {
	has, err := within(ctx, e.Timeout, func(ctx context.Context) (has inventory, _ error) {
		has.found, has.missing = actors.Discover(ctx)
		return has, nil
	})
	if err != nil {
		e.add("driver", "all", Failure, "listing the devices: "+err.Error(), "a driver or the C compiler hangs: try nvidia-smi, clinfo and cc --version, or allow a longer --timeout")
		return
	}
	e.backends(has)
	// Of the devices that a name stands for, the node opens the first.
	wanted, names := make(map[string]bool), e.Config.Devices
	if len(names) == 0 {
		names = []string{"auto"}
	}
	for _, name := range names {
		i := slices.IndexFunc(has.found, func(d gpu.Info) bool { return name == "auto" || name == d.ID || name == d.Backend })
		switch {
		case i < 0:
			e.add("device", name, Failure, "the node is to open it, and this machine has none", "mend its driver or compiler, or give --device one that the devices command lists")
		case wanted[has.found[i].ID]:
			e.add("device", name, Failure, "--device names "+has.found[i].ID+" twice", "name each device once")
		default:
			wanted[has.found[i].ID] = true
		}
	}
	for _, d := range has.found {
		e.device(ctx, d, wanted[d.ID])
	}
}

// backends reports on drivers and compilers. A back end that lists a device has found
// both, and the device's own check then runs them.
func (e *checker) backends(has inventory) {
	var seen []string
	for _, d := range has.found {
		if slices.Contains(seen, d.Backend) || d.Backend == "go" {
			continue
		}
		if seen = append(seen, d.Backend); d.Backend == "cpu" {
			e.add("compiler", d.Backend, OK, "a C compiler is installed", "")
		} else {
			e.add("driver", d.Backend, OK, "it is loaded, with its compiler, and has a device", "")
		}
	}
	for _, m := range has.missing {
		cause, remedy := split(m.Reason, "install it if this machine has such a device")
		if m.Backend == "cpu" {
			e.add("compiler", m.Backend, Warning, cause+"; without one the CPU runs only kernels that are linked in, and slowly", remedy)
		} else {
			e.add("driver", m.Backend, Note, cause, remedy)
		}
	}
}

// split parts a back end's words, which end in the remedy after a semicolon.
func split(reason, otherwise string) (cause, remedy string) {
	if i := strings.LastIndex(reason, "; "); i >= 0 {
		return reason[:i], reason[i+2:]
	}
	return reason, otherwise
}

type vitals struct {
	bandwidth selftest.Bandwidth
	readings  gpu.Readings
}

func (e *checker) device(ctx context.Context, info gpu.Info, wanted bool) {
	v, err := within(ctx, e.Timeout, func(ctx context.Context) (v vitals, err error) {
		d, err := actors.Open(ctx, info.ID, actors.Options{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return v, err
		}
		defer func() { err = errors.Join(err, d.Close(ctx)) }()
		if v.bandwidth, err = selftest.Exercise(ctx, d); err != nil {
			return v, err
		}
		if v.readings, err = d.Sense(ctx); errors.Is(err, errors.ErrUnsupported) {
			err = nil
		}
		return v, err
	})
	if err != nil {
		level := Warning
		if wanted {
			level = Failure
		}
		e.add("device", info.ID, level, err.Error(), deviceRemedy(info, err))
		return
	}
	b := v.bandwidth
	e.add("device", info.ID, OK, fmt.Sprintf("copies and a kernel are right; GB/s: %.1f in, %.1f out, %.1f across; %s", b.Write/1e9, b.Read/1e9, b.Copy/1e9, info.Name), "")
	e.findings[len(e.findings)-1].Bandwidth = &b
	if info.Note != "" && wanted {
		cause, remedy := split(info.Note, "give --device another, if this one will not do")
		e.add("device", info.ID, Warning, cause, remedy)
	}
	if r := v.readings; r.UncorrectedErrors > 0 {
		e.add("device", info.ID, Warning, fmt.Sprintf("its memory has had %d errors that ECC could not correct", r.UncorrectedErrors), "reset the card, and replace it if there are more")
	}
	if r := v.readings; r.Celsius >= hotCelsius {
		e.add("device", info.ID, Warning, fmt.Sprintf("it is at %.0f C", r.Celsius), "check its cooling")
	}
}

func deviceRemedy(info gpu.Info, err error) string {
	_, refused := errors.AsType[*gpu.CompileError](err)
	remedy := ""
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		remedy = "see whether another process is holding the device, or allow a longer --timeout"
	case errors.Is(err, gpu.ErrOutOfMemory):
		remedy = "free 64 MiB of its memory"
	case info.Backend == "cpu":
		remedy = "install gcc or clang with the C library's headers, or set CC; GRANARY_CACHE_DIR must be writable, and not mounted noexec"
	case refused:
		remedy = "install a compiler that matches the driver"
	}
	return cmp.Or(remedy, "update or reinstall its driver, or give --device another")
}
