package gpucheck_test

import (
	"context"
	"encoding/gob"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/devicetest"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/testing/gpucheck"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/internal/testing/testenv"
)

var (
	deviceName = flag.String("device", "", "the device to check, which must be there; by default, the CUDA stand-in")
	batchFile  = flag.String("batch", "", "a file of random kernels and their outcomes, to use in place of a Go toolchain")
)

// choose returns the name of the device under test.
func choose(t *testing.T) string {
	switch *deviceName {
	case "":
		standin.Install(t)
		return "cuda"
	case testdevice.HIPStandIn:
		standin.InstallHIP(t)
		return "hip"
	}
	return *deviceName
}

func open(t *testing.T) *actors.Device {
	t.Helper()
	d, err := actors.Open(t.Context(), choose(t), actors.Options{Logger: slog.New(slog.DiscardHandler)})
	ok(t, err)
	t.Cleanup(func() {
		if lost, err := d.State() == actors.Lost, d.Close(context.Background()); err != nil && !lost {
			t.Error(err)
		}
	})
	return d
}

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// The bundle's report starts with the lines that this prints.
func TestDevice(t *testing.T) {
	info := open(t).Info()
	fmt.Printf("device: %s, %s\n", info.ID, info.Name)
	fmt.Printf("device: capability %s, %d units, %d MiB, %v\n", info.Capability, info.Units, info.Memory>>20, info.Features)
	if info.Note != "" {
		fmt.Printf("device: %s\n", info.Note)
	}
	if info.Backend == "hip" {
		fmt.Println("device: it has passed the self-test, with the CPU's bits")
	}
	if info.Backend == "cuda" && !info.Features.Has(gpu.Float64|gpu.Exact|gpu.MappedMemory) {
		t.Errorf("the card lacks features that every supported one has")
	}
}

func TestConformance(t *testing.T) { devicetest.Run(t, choose(t)) }

func TestRandomKernels(t *testing.T) {
	var batch gpucheck.Batch
	if *batchFile == "" {
		testenv.Program(t, "go")
		var err error
		batch, err = gpucheck.NewBatch(t.Context(), testenv.Root(t), 12)
		ok(t, err)
	} else {
		f, err := os.Open(*batchFile)
		ok(t, err)
		ok(t, gob.NewDecoder(f).Decode(&batch), f.Close())
	}
	if len(batch.Kernels) == 0 {
		t.Fatal("the batch is empty")
	}
	t.Setenv("GRANARY_CACHE_DIR", t.TempDir()) // they would crowd out kernels that are used again
	d := open(t)
	failures := make(chan error)
	for i, k := range batch.Kernels {
		go func() {
			err := k.Compare(t.Context(), d, batch.Outcomes[i])
			if err != nil {
				err = fmt.Errorf("seed %d: %w\n%s", k.Seed, err, k.Source)
			}
			failures <- err
		}()
	}
	for range batch.Kernels {
		if err := <-failures; err != nil {
			t.Error(err)
		}
	}
}
