package randkernel_test

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/randkernel"
	"github.com/granary/granary/internal/testing/randkernel/plain"
	"github.com/granary/granary/internal/testing/testenv"
)

var (
	count      = flag.Int("kernels", 30, "how many random kernels to run")
	first      = flag.Uint64("seed", 1, "the seed of the first kernel")
	statements = flag.Int("statements", 14, "about how many statements a kernel has")
	deviceName = flag.String("device", "cpu", "the device to compare with plain Go")
)

const (
	// batch is the most kernels in one Go build.
	batch = 100
	// maxFailures ends a run, so that one cause does not print thousands of kernels.
	maxFailures = 5
)

// Device cpu builds these kernels as it builds any, with its own flags.
func TestRandomKernelsAgreeWithPlainGo(t *testing.T) {
	testenv.Program(t, "go")
	switch *deviceName {
	case "cpu":
		testenv.Program(t, "cc")
	case "vulkan":
		testenv.Lavapipe(t)
	}
	t.Setenv("GRANARY_CACHE_DIR", t.TempDir()) // they would crowd out kernels that are used again
	// A vector that reaches past a slice ends the process. The labels in the traceback then name the seed.
	t.Setenv("GODEBUG", "tracebacklabels=1")
	device, err := actors.Open(t.Context(), *deviceName, actors.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := device.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	var failures atomic.Int32
	var comparing errgroup.Group // goes on while the next batch is built
	comparing.SetLimit(runtime.GOMAXPROCS(0))
	defer comparing.Wait() //nolint:errcheck // they report to t
	launches, faulted := 0, 0
	for done := 0; done < *count && failures.Load() < maxFailures; done += batch {
		list := make([]randkernel.Kernel, min(batch, *count-done))
		for i := range list {
			list[i] = randkernel.Generate(*first+uint64(done+i), *statements)
		}
		outcomes, err := randkernel.Reference(t.Context(), testenv.Root(t), list)
		if err != nil {
			t.Fatal(err)
		}
		for i, k := range list {
			comparing.Go(func() error {
				pprof.Do(t.Context(), pprof.Labels("seed", fmt.Sprint(k.Seed)), func(ctx context.Context) {
					if failures.Load() >= maxFailures {
						return
					}
					if err := k.Compare(ctx, device, outcomes[i]); err != nil {
						failures.Add(1)
						t.Errorf("-kernels 1 -seed %d -statements %d -device %s\n%v\n%s", k.Seed, *statements, *deviceName, err, k.Listing())
					}
				})
				return nil
			})
			for _, o := range outcomes[i] {
				launches++
				faulted += min(1, len(o.Faults))
			}
		}
		t.Logf("%d kernels, %d launches, %d of which fault", done+len(list), launches, faulted)
	}
	if *count >= 30 && (faulted < launches/10 || faulted > 2*launches/3) {
		t.Errorf("%d of %d launches fault, which leaves results or faults hardly tested", faulted, launches)
	}
}

func TestASeedGivesOneKernel(t *testing.T) {
	if a, b := randkernel.Generate(7, 20), randkernel.Generate(7, 20); a != b {
		t.Errorf("seed 7 gave\n%s\nand then\n%s", a.Source, b.Source)
	}
}

func TestAThousandKernelsHaveEveryPatternOften(t *testing.T) {
	var all strings.Builder
	for seed := range uint64(1000) {
		all.WriteString(randkernel.Generate(seed, 14).Source)
	}
	for _, pattern := range []string{
		`src\[\w : \w\+\w\]`, `src\[g\*m : \(g\+1\)\*m\]`, `:= g\*m; j\d+ < \(g\+1\)\*m`, `- n; j\d+ <= \w\+n`, `j\d+ := u?int(8|16|32)\(`, `v\d+ \+= total`,
		`min\(max\(\w[+-]`, `plain\.Clamp\(\w[+-]`, `% len\(src\)`, `x == 0 \|\| x ==`, `/ \(m\)`, `total := x\*`, `total := \(x\*`,
		`src struct\{.* f8 `, `= K\d+dst\{`, `:= &dst\[`, `dst \[\]bool`, `src \[\]uint8`, `dst \[\]int16`, `len\(src\) - 1 - `,
		`dst\[int\(order\[g\]\)`, `:= at\[g\]`, `var K\d+table\d+ =`, `a\d+\[j\d+-1\]`, `a\d+\[uint\(`, `\bbig>>32`,
		`\tkernels\.AtomicAnd\(&bins`, `:= kernels\.Atomic`, `GroupSum`, `GroupMin`, `GroupMax`, `marks\[g\] = h \+ 1`,
	} {
		if n := len(regexp.MustCompile(pattern).FindAllStringIndex(all.String(), 5)); n < 5 {
			t.Errorf("%s occurs %d times", pattern, n)
		}
	}
}

func TestAWrongFieldIsNamed(t *testing.T) {
	trial := plain.Trial{Size: [3]int{1, 1, 1}, Lens: plain.Lens{Dst: 3}}
	args := trial.Args(plain.Types{Src: "int", Dst: "uint8 int16", Bins: "int32", At: "int"})
	dst := args[slices.IndexFunc(args, func(b plain.Buffer) bool { return b.Name == "dst" })]
	changed := func(at ...int) []byte {
		after := slices.Clone(dst.Bytes)
		for _, i := range at {
			after[i]++
		}
		return after
	}
	const padding = 1
	want := dst.Changes(changed(6))
	if err := dst.Compare(changed(6, padding), want); err != nil {
		t.Error(err)
	}
	for field, after := range map[string][]byte{"dst[1], field 1": changed(), "dst[0], field 0": changed(0, 6), "dst[2], field 1": changed(6, 11), "int16 at dst[1]": changed(6, 6)} {
		if err := dst.Compare(after, want); !strings.Contains(fmt.Sprint(err), field) {
			t.Errorf("got %v, want it to name %s", err, field)
		}
	}
}
