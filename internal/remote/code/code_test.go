package code

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/trial"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

const header = "package p\nimport \"github.com/granary/granary/kernels\"\n"

func kernelOf(body string) string {
	return "//granary:kernel\nfunc K(t kernels.Thread, a float32, x []float64) {\n" + body + "\n}\n"
}

func sourceOf(t *testing.T, text string, others ...source.Package) []byte {
	t.Helper()
	root := source.Package{Path: "example.com/p", Files: []source.File{{Name: "p.go", Text: text}}}
	c, err := OfBundle(&source.Bundle{Entry: "K", Packages: append([]source.Package{root}, others...)})
	if err != nil {
		t.Fatal(err)
	}
	return c.Source
}

func newCatalogue(t *testing.T, allowRaw bool) *Catalogue {
	c := NewCatalogue(nil, allowRaw, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		if err := c.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return c
}

func TestSourceIsCheckedAsLocalSourceIs(t *testing.T) {
	t.Parallel()
	c := newCatalogue(t, false)
	good := sourceOf(t, header+kernelOf("x[t.X()] += float64(a)"))
	hash := sha256.Sum256(good)
	if _, err := c.Find(t.Context(), hash[:]); !errors.Is(err, ErrUnknown) {
		t.Errorf("before it is sent: %v", err)
	}
	e, err := c.Add(t.Context(), good)
	if found, _ := c.Find(t.Context(), hash[:]); err != nil || found != e || len(e.Params) != 2 || !e.Params[1].Written {
		t.Fatalf("added %+v, found %+v: %v", e, found, err)
	}
	if err := e.RunsOn(gpu.Info{ID: "go"}); !errors.Is(err, messages.ErrUnmetNeed) {
		t.Errorf("on a device with no compiler: %v", err)
	}
	if err := e.RunsOn(gpu.Info{Features: gpu.Compiles, Dialect: gpu.OpenCLC}); !errors.Is(err, messages.ErrUnmetNeed) {
		t.Errorf("on a device with no float64: %v", err)
	}
	for want, bad := range map[string][]byte{
		"p.go:5:":         sourceOf(t, header+kernelOf("_ = map[int]int{}")),
		"does not decode": {0xff},
		"is empty":        {},
		"the limit is":    make([]byte, MaxSource+1),
	} {
		if _, err := c.Add(t.Context(), bad); !errors.Is(err, kernels.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
	if _, err := (installer{Catalogue: c}).Install(t.Context(), &wire.InstallRequest{Hash: make([]byte, 32), Source: good}); !errors.Is(err, kernels.ErrMessage) {
		t.Errorf("under another hash: %v", err)
	}

	value, eight := pool.HostRegion(Aligned(4)), Aligned(16)
	for name, args := range map[string][]pool.Region{
		"too few":         {value},
		"a short value":   {pool.HostRegion(Aligned(3)), {Host: eight, Bytes: 16, Len: 2}},
		"a long length":   {value, {Host: eight, Bytes: 16, Len: 3}},
		"a wrapping one":  {value, {Host: eight, Bytes: 16, Len: 2 + 1<<61}},
		"a negative one":  {value, {Len: -1 << 63}},
		"missing bytes":   {value, {Host: eight, Bytes: 24, Len: 3}},
		"a misalignment ": {value, {Host: eight[1:9], Bytes: 8, Len: 1}},
	} {
		var sealed launch.Sealed
		Launch{Entry: e, Over: kernels.Range(1), Args: args}.BindLaunch((*kernels.Launch)(&sealed))
		if err := sealed.Call().Err; !errors.Is(err, kernels.ErrMessage) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// Each of these doubles a type or a constant sixty times, in a way that no check of one
// package's syntax can follow.
func TestSourceThatWouldNeverFinishIsRefused(t *testing.T) {
	lines := func(format string) (text string) {
		for i := range 60 {
			text += fmt.Sprintf(format+"\n", i+1, i)
		}
		return text
	}
	other := source.Package{Path: "example.com/q", Files: []source.File{{Name: "q.go", Text: `package q
type Pair[A, B any] struct { First A; Second B }
func Twice[T any](v T) Pair[T, T] { return Pair[T, T]{v, v} }
const Text = "0123456789"`}}}
	const imports = header + "import \"example.com/q\"\n"
	for name, text := range map[string]string{
		"another package's type":     imports + "type T0 = int\n" + lines("type T%d = q.Pair[T%d, T%[2]d]") + kernelOf("var v T60; _ = v"),
		"another package's function": imports + kernelOf("v0 := 1\n"+lines("v%d := q.Twice(v%d)")+"_ = v60"),
		"another package's constant": imports + "const c0 = q.Text\n" + lines("const c%d = c%d + c%[2]d") + kernelOf("x[0] = float64(len(c60))"),
		"a field":                    header + "type Two[A, B any] struct{}\ntype N[T any] struct{ next *N[Two[T, T]] }\n" + kernelOf("var n N[int]; _ = n"+strings.Repeat(".next", 60)),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCatalogue(t, false)
			c.limits = trial.Limits{Time: 500 * time.Millisecond, Memory: 64 << 20}
			bomb := sourceOf(t, text, other)
			_, err := c.Add(t.Context(), bomb)
			if !errors.Is(err, kernels.ErrRefused) || !errors.Is(err, messages.ErrTooLarge) {
				t.Fatalf("got %v", err)
			}
			t.Log(err)
			if _, again := c.Add(t.Context(), bomb); !errors.Is(again, err) {
				t.Errorf("it was tried again: %v", again)
			}
		})
	}
	t.Run("memory, with time to spare", func(t *testing.T) {
		c := newCatalogue(t, false)
		c.limits = trial.Limits{Time: time.Minute, Memory: 64 << 20}
		_, err := c.Add(t.Context(), sourceOf(t, imports+"const c0 = q.Text\n"+lines("const c%d = c%d + c%[2]d")+kernelOf("x[0] = float64(len(c60))"), other))
		if !strings.Contains(fmt.Sprint(err), "limit of 64 MiB") {
			t.Errorf("got %v", err)
		}
	})
}

// The compiler calls into kmath behind the type checker's back, and a bundle brings its own.
func TestAKmathWithOtherTypesIsNotBelieved(t *testing.T) {
	compile := func(body, kmath string) error {
		text := header + "import \"math\"\nimport \"" + source.KmathPath + "\"\nvar _, _ = math.Pi, kmath.One\n" + kernelOf(body)
		s, _ := unseal(sourceOf(t, text, source.Package{Path: source.KmathPath, Files: []source.File{{Name: "k.go", Text: "package kmath\nconst One = 1\n" + kmath}}}))
		return new(Entry).compile(s)
	}
	const sine = "x[0] = math.Sin(x[1]) + kmath.One"
	if err := compile(sine, "func Sin[T float32 | float64](x T) T { return x }"); err != nil {
		t.Errorf("with the right types: %v", err)
	}
	for _, other := range []string{
		"func Sin[T float32 | float64](i int) T { var a [4]T; return a[i] }",
		"func Sin[T float32 | float64](x T) int8 { return 1 }",
		"func Sin[T, U any](x T) T { return x }",
	} {
		if err := compile(sine, other); !errors.Is(err, kernels.ErrRefused) {
			t.Errorf("%s: %v", other, err)
		}
	}
	// Taken for the instruction, its body would go unchecked.
	err := compile("x[kmath.F()] = math.Pi", "func F() int { return fma32(1, 2, 3) }\nfunc fma32(a, b, c int) int { return len(map[int]int{a: b}) }")
	if !errors.Is(err, kernels.ErrRefused) {
		t.Errorf("fma32 of integers: %v", err)
	}
}

func rawSource(t *testing.T, dialect gpu.Dialect, n int) *Code {
	t.Helper()
	c, err := Of(&launch.Source{Code: gpu.Code{Name: "k", Source: fmt.Sprint("// ", n), Raw: &gpu.Raw{Dialect: dialect}}})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRawCodeMustBeAllowed(t *testing.T) {
	if _, err := newCatalogue(t, false).Add(t.Context(), rawSource(t, gpu.CUDAC, 0).Source); !errors.Is(err, ErrRaw) {
		t.Errorf("by default: %v", err)
	}
	c := newCatalogue(t, true)
	if _, err := c.Add(t.Context(), rawSource(t, gpu.CUDAC, 0).Source); err != nil {
		t.Errorf("when allowed: %v", err)
	}
	if _, err := c.Add(t.Context(), rawSource(t, gpu.C, 0).Source); !errors.Is(err, kernels.ErrRefused) {
		t.Errorf("C for the host: %v", err)
	}
}

func TestACatalogueDropsWhatWasUsedLongestAgo(t *testing.T) {
	c := newCatalogue(t, true)
	kept, dropped := rawSource(t, gpu.PTX, 0), rawSource(t, gpu.PTX, 1)
	for i := range maxEntries + 1 {
		_, err := c.Add(t.Context(), rawSource(t, gpu.PTX, i).Source)
		if err == nil {
			_, err = c.Find(t.Context(), kept.Hash[:])
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := c.Find(t.Context(), dropped.Hash[:]); !errors.Is(err, ErrUnknown) || c.done.Len() != maxEntries {
		t.Errorf("%d entries, and the oldest gives %v", c.done.Len(), err)
	}
}

func TestFewCompileAtOnceAndFewWait(t *testing.T) {
	c := newCatalogue(t, true)
	for range maxCompiling {
		c.turns <- struct{}{}
	}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for i := range maxPending {
		if _, err := c.Add(gone, rawSource(t, gpu.PTX, i).Source); !errors.Is(err, context.Canceled) {
			t.Fatalf("with no turn free: %v", err)
		}
	}
	if _, err := c.Add(t.Context(), rawSource(t, gpu.PTX, -1).Source); !errors.Is(err, messages.ErrFull) {
		t.Errorf("past the limit: %v", err)
	}
	<-c.turns
	if _, err := c.Add(t.Context(), rawSource(t, gpu.PTX, 0).Source); err != nil {
		t.Errorf("with a turn: %v", err)
	}
}

func TestACatalogueWeighsInstructionsAndTables(t *testing.T) {
	compiled := func(text string) *Entry {
		e := &Entry{Source: sourceOf(t, header+text)}
		s, _ := unseal(e.Source)
		if err := e.compile(s); err != nil {
			t.Fatal(err)
		}
		return e
	}
	calls := "func f0(x float64) float64 { return x*x + 1 }\n"
	for i := range 10 {
		calls += fmt.Sprintf("func f%d(x float64) float64 { return f%d(f%[2]d(x)) }\n", i+1, i)
	}
	if e := compiled(calls + kernelOf("x[0] = f10(x[0])")); e.weigh() < 2048*100 {
		t.Errorf("%d instructions weigh %d bytes", e.Kernel.Instructions, e.weigh())
	}

	c, table := newCatalogue(t, false), compiled("var table = [1 << 17]float64{5: 1}\n"+kernelOf("x[0] = table[t.X()]"))
	for i := range 100 {
		s, err := c.begin(Hash{byte(i)}, table.Source, func(e *Entry) error {
			e.Kernel = table.Kernel
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		<-s.result.Done()
	}
	if n := c.done.Len(); n != maxBytes>>20-1 {
		t.Errorf("it keeps %d kernels with a table of 1 MiB", n)
	}
}

func TestACatalogueWeighsDerivatives(t *testing.T) {
	c := newCatalogue(t, false)
	e, err := c.AddFile(t.Context(), header+kernelOf("x[t.X()] *= float64(a)"), "K", nil, true)
	if err != nil {
		t.Fatal(err)
	}
	grows := func(role derive.Role) bool {
		before := c.bytes
		plan, err := e.Kernel.Plan(derive.Reverse, []derive.Role{role, derive.In | derive.Out}, derive.Launch{Size: [3]int{1, 1, 1}, Block: make([]byte, e.Kernel.ArgBytes)})
		if err == nil {
			_, err = e.Kernel.Derive(plan.Spec)
		}
		if err != nil {
			t.Fatal(err)
		}
		c.CountDerivatives(e)
		return c.bytes > before
	}
	if !grows(0) || grows(0) || !grows(derive.In) {
		t.Error("a derivative does not count just once")
	}
	s, _ := c.done.Get(e.Hash)
	s.derived, s.bytes, c.bytes = s.derived+maxBytes, s.bytes+maxBytes, c.bytes+maxBytes
	c.CountDerivatives(e)
	if _, err := c.Find(t.Context(), e.Hash[:]); !errors.Is(err, ErrUnknown) || c.bytes != 0 {
		t.Errorf("with too many derivatives, it keeps %d bytes: %v", c.bytes, err)
	}
}

func TestALinkedKernelSeesOnlyGosBools(t *testing.T) {
	s, _ := unseal(sourceOf(t, header+"type S struct { N uint16; B [2]bool; U uint8 }\n//granary:kernel\nfunc K(t kernels.Thread, b bool, s []S, u []uint8) {}"))
	e := &Entry{linked: &launch.Instance{Handler: "so that the source is compiled"}}
	if err := e.compile(s); err != nil {
		t.Fatal(err)
	}
	structs := Aligned(12)
	copy(structs, []byte{9, 9, 0, 9, 9, 9, 9, 9, 2, 1, 9, 9})
	var sealed launch.Sealed
	Launch{Entry: e, Over: kernels.Range(1), Args: []pool.Region{
		pool.HostRegion([]byte{255}), {Host: structs, Bytes: 12, Len: 2}, {Host: []byte{7}, Bytes: 1, Len: 1},
	}}.BindLaunch((*kernels.Launch)(&sealed))
	var got []byte
	for _, arg := range sealed.Call().Args {
		got = append(got, arg.Host...)
	}
	if want := []byte{1, 9, 9, 0, 1, 9, 9, 9, 9, 1, 1, 9, 9, 7}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v: %v", got, want, sealed.Call().Err)
	}
}
