package nvrtc_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/kernelfile"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/driver/cuda/hiprtc"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/project"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
)

var everyKernel = flag.Bool("every-kernel", false, "give hiprtc every kernel and ring of the project, and not a sample")

// The first two have wavefronts of 64, and the last of 32.
var amdCards = []string{"gfx90a", "gfx942", "gfx1100"}

// machineCode has the real hiprtc compile a source, and disassembles it.
func machineCode(t *testing.T, arch string, s nvrtc.Source) string {
	t.Helper()
	rocm := standin.FindROCm(t)
	l, err := hiprtc.Beside(filepath.Join(rocm.Lib, "libamdhip64.so.6"))
	if err != nil {
		t.Fatal(err)
	}
	s.Name = "k.hip"
	image, _, err := l.Compile(s, hiprtc.Options(arch, s))
	if err != nil {
		t.Fatalf("for %s: %v", arch, err)
	}
	checkFloatModes(t, image)
	path := filepath.Join(t.TempDir(), "k.co")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), filepath.Join(rocm.Root, "bin", "llvm-objdump-19"), "-d", path).Output()
	if err != nil || !strings.Contains(string(out), "s_endpgm") {
		t.Fatalf("disassembling for %s: %v", arch, err)
	}
	return string(out)
}

// checkFloatModes fails the test unless each kernel's descriptor has the card round to nearest and keep denormals.
func checkFloatModes(t *testing.T, image []byte) {
	t.Helper()
	f, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := f.DynamicSymbols()
	if symbols = slices.DeleteFunc(symbols, func(s elf.Symbol) bool { return !strings.HasSuffix(s.Name, ".kd") }); len(symbols) == 0 {
		t.Fatalf("there is no kernel: %v", err)
	}
	for _, s := range symbols {
		const resources = 48 // COMPUTE_PGM_RSRC1, in which bits 12 to 15 are for rounding, and 16 to 19 for denormals
		section := f.Sections[s.Section]
		if modes := binary.LittleEndian.Uint32(image[section.Offset+s.Value-section.Addr+resources:]) >> 12 & 0xFF; modes != 0xF0 {
			t.Errorf("%s has the modes %#x", s.Name, modes)
		}
	}
}

var (
	fused = regexp.MustCompile(`\bv_(pk_|dual_)?(fma|mad|mac)\w*_f(16|32|64).*`)
	// The bus carries only the second kind.
	anyAtomic, busAtomic = regexp.MustCompile(`\b(global|flat|buffer)_atomic_\w+`), regexp.MustCompile(`_(add|sub|swap|cmpswap)(_x2|_[bu]32|_[bu]64)?$`)
	value                = regexp.MustCompile(`(?m)^\t+const \w+ v\d+ = .*`)
)

// losable lists the atomics that the host's memory may lose.
func losable(code string) []string {
	return slices.DeleteFunc(anyAtomic.FindAllString(code, -1), busAtomic.MatchString)
}

// askingNothing has a sum wherever a source asks for fused instructions. Besides FMA itself, these
// cards need them to divide, to take a root, and to make an integer of 64 bits of a float.
func askingNothing(text string) string {
	const sums = "#define fma(a, b, c) (a + b + c)\n#define fmaf fma\n#define sqrt(v) (v + 1)\n#define sqrtf sqrt\n"
	plain := strings.NewReplacer(" / ", " + ", " % ", " + ", "SATURATE(i64", "SATURATE(i32", "SATURATE(u64", "SATURATE(u32")
	return sums + value.ReplaceAllStringFunc(text, plain.Replace)
}

// It also shows that the next test would find what it looks for.
func TestHIPArithmeticIsExactUnlessFast(t *testing.T) {
	const text = `extern "C" __global__ void k(float *f, double *d, int *n) {
	f[0] = f[1] * f[2] + f[3], d[0] = d[1] * d[2] + d[3];
	const float v1 = f[5] / f[6];
	f[4] = v1, f[7] = sqrtf(f[8]);
	atomicOr(n, 1), atomicAdd(n + 1, 1);
}
extern "C" __global__ void alias(char *a, char *b, long long *out) { *(long long *)a = 1, *(double *)b = 2, *out = *(long long *)a; }`
	for i, arch := range amdCards {
		if !*everyKernel && i > 0 {
			break
		}
		for fast, want := range map[bool]int{false: 0, true: 2} {
			code := machineCode(t, arch, nvrtc.Source{Text: askingNothing(text), Fast: fast})
			if found := fused.FindAllString(code, -1); len(found) != want || len(losable(code)) != 1 {
				t.Errorf("%s, fast %t: found %q, want %d; and %q, want 1", arch, fast, found, want, losable(code))
			}
			code = machineCode(t, arch, nvrtc.Source{Text: text, Fast: fast})
			_, alias, _ := strings.Cut(code, "<alias>:")
			// A rounded root ends by trying its two neighbours.
			rounds := strings.Contains(code, "v_div_fixup_f32") && strings.Contains(code, "v_cmp_class_f32")
			if rereads := strings.Contains(alias, "global_load"); rounds == fast || !rereads {
				t.Errorf("%s, fast %t: rounds correctly %t, allows for aliases %t\n%s", arch, fast, rounds, rereads, code)
			}
		}
	}
}

func TestHIPCompilesEveryKernelAndRingUnfused(t *testing.T) {
	files := project.Directives(t)
	sample := []string{"internal/device/selftest/bits_kernel.go", "gpu/cuda/ring_test.go"}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		name := filepath.ToSlash(strings.TrimPrefix(path, testenv.Root(t)+string(os.PathSeparator)))
		if sampled := slices.Contains(sample, name); !sampled && !*everyKernel {
			continue
		}
		sample = slices.DeleteFunc(sample, func(s string) bool { return s == name })
		t.Run(name, func(t *testing.T) {
			unit, err := kernelfile.Open(t.Context(), path)
			if err != nil {
				t.Fatal(err)
			}
			entries := slices.DeleteFunc(slices.Clone(unit.Entries()), func(e source.Entry) bool {
				return e.Kind == source.Func || filepath.Base(e.Pos.Filename) != filepath.Base(path)
			})
			if len(entries) != files[path] {
				t.Errorf("there are %d entries for %d directives: %v", len(entries), files[path], unit.Err())
			}
			checkHIP(t, unit, entries)
		})
	}
	if len(sample) > 0 {
		t.Errorf("%v have no kernels; sample others", sample)
	}
}

// checkHIP takes the cards in turns, as it does a generic kernel's instances and a ring's shapes.
func checkHIP(t *testing.T, unit *source.Unit, entries []source.Entry) {
	type batch struct {
		arch string
		fast bool
	}
	batches := map[batch]map[string]string{}
	for _, e := range entries {
		instances, err := project.Bundles(unit, e)
		if err != nil {
			t.Fatal(err)
		}
		var texts [2]string
		for turn := range texts {
			if texts[turn] = texts[0]; turn < len(instances) || e.Kind == source.Ring {
				if texts[turn], err = emit(compiler.HIP, e, instances[turn%len(instances)], turn); err != nil {
					t.Fatal(err)
				}
			}
		}
		for turn, arch := range amdCards {
			b := batch{arch, e.Fast}
			if batches[b] == nil {
				batches[b] = map[string]string{}
			}
			batches[b][e.Name] = texts[turn%2]
		}
	}
	for b, texts := range batches {
		// Those that fuse are compiled again without their reasons to, and then none may.
		again := map[string]string{}
		for name, code := range compileTogether(t, b.arch, b.fast, texts) {
			if found := losable(code); len(found) > 0 {
				t.Errorf("%s has %q on %s", name, found, b.arch)
			}
			if !b.fast && fused.MatchString(code) {
				again[name] = askingNothing(texts[name])
			}
		}
		for name, code := range compileTogether(t, b.arch, false, again) {
			if found := fused.FindString(code); found != "" {
				t.Errorf("%s fuses unasked on %s: %s", name, b.arch, found)
			}
		}
	}
}

var (
	definition = regexp.MustCompile(`#define (\w+)`)
	owner      = regexp.MustCompile(`^[0-9a-f]+ <\w*?of_(\w+)_end`)
)

// compileTogether returns the machine code of each source. It makes one of them all, since hiprtc
// spends longer on its own header than on most kernels. Only one that is alone has no namespace.
func compileTogether(t *testing.T, arch string, fast bool, texts map[string]string) map[string]string {
	t.Helper()
	var all strings.Builder
	for name, text := range texts {
		if len(texts) == 1 {
			return map[string]string{name: machineCode(t, arch, nvrtc.Source{Text: text, Fast: fast})}
		}
		text = fmt.Sprintf("namespace of_%s_end {\n#define granary_kernel of_%[1]s_end_kernel\n#define granary_ring of_%[1]s_end_ring\n#line 1 %[1]q\n%s\n}\n", name, text)
		all.WriteString(text)
		for _, m := range definition.FindAllStringSubmatch(text, -1) {
			all.WriteString("#undef " + m[1] + "\n")
		}
	}
	if len(texts) == 0 {
		return nil
	}
	codes := map[string]string{}
	for function := range strings.SplitSeq(machineCode(t, arch, nvrtc.Source{Text: all.String(), Fast: fast}), "\n\n") {
		if m := owner.FindStringSubmatch(function); m != nil {
			codes[m[1]] += function
		} else if fused.MatchString(function) || len(losable(function)) > 0 {
			t.Errorf("on %s, this belongs to no source: %.200s", arch, function)
		}
	}
	if len(codes) != len(texts) {
		t.Errorf("on %s, %d of %d sources have code", arch, len(codes), len(texts))
	}
	return codes
}
