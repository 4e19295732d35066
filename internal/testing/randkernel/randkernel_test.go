package randkernel_test

import (
	"context"
	"flag"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/randkernel"
	"github.com/granary/granary/internal/testing/testenv"
)

var (
	count      = flag.Int("kernels", 50, "how many random kernels to run")
	first      = flag.Uint64("seed", 1, "the seed of the first kernel")
	statements = flag.Int("statements", 14, "about how many statements a kernel has")
	deviceName = flag.String("device", "cpu", "the device to compare with plain Go")
)

// batch is the most kernels in one Go build.
const batch = 200

func TestRandomKernelsAgreeWithPlainGo(t *testing.T) {
	testenv.Program(t, "go")
	if *deviceName == "cpu" {
		testenv.Program(t, "cc")
	}
	t.Setenv("GRANARY_CACHE_DIR", t.TempDir()) // they would crowd out kernels that are used again
	device, err := actors.Open(t.Context(), *deviceName, actors.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := device.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	launches, faulted := 0, 0
	for done := 0; done < *count; done += batch {
		list := make([]randkernel.Kernel, min(batch, *count-done))
		for i := range list {
			list[i] = randkernel.Generate(*first+uint64(done+i), *statements)
		}
		outcomes, err := randkernel.Reference(t.Context(), testenv.Root(t), list)
		if err != nil {
			t.Fatal(err)
		}
		for i, k := range list {
			if err := k.Compare(t.Context(), device, outcomes[i]); err != nil {
				t.Errorf("-seed %d -statements %d: %v\n%s", k.Seed, *statements, err, k.Source)
			}
			for _, o := range outcomes[i] {
				launches++
				faulted += min(1, len(o.Faults))
			}
		}
		t.Logf("%d kernels, %d launches, %d of which fault", done+len(list), launches, faulted)
	}
	if *count >= 50 && (faulted < launches/10 || faulted > launches/2) {
		t.Errorf("%d of %d launches fault, which leaves results or faults hardly tested", faulted, launches)
	}
}

func TestASeedGivesOneKernel(t *testing.T) {
	if a, b := randkernel.Generate(7, 20), randkernel.Generate(7, 20); a != b {
		t.Errorf("seed 7 gave\n%s\nand then\n%s", a.Source, b.Source)
	}
}
