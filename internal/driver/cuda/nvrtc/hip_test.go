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
	"strconv"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/kernelfile"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/driver/cuda/hiprtc"
	"github.com/granary/granary/internal/driver/cuda/nvrtc"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testenv"
)

var everyKernel = flag.Bool("every-kernel", false, "give hiprtc every kernel and ring of the project, and not a sample")

// The first two have wavefronts of 64, and the last of 32.
var amdCards = []string{"gfx90a", "gfx942", "gfx1100"}

// machineCode has the real hiprtc compile a source, and returns the instructions under their source lines.
func machineCode(t *testing.T, arch string, s nvrtc.Source) string {
	t.Helper()
	rocm := standin.FindROCm(t)
	l, err := hiprtc.Beside(filepath.Join(rocm.Lib, "libamdhip64.so.6"))
	if err != nil {
		t.Fatal(err)
	}
	s.Name = "k.hip"
	// The last step for gfx1100 would issue finished instructions in pairs, under the line of the first.
	image, _, err := l.Compile(s, append(hiprtc.Options(arch, s), "-gline-tables-only", "-mllvm", "-amdgpu-enable-vopd=0"))
	if err != nil {
		t.Fatalf("for %s: %v", arch, err)
	}
	checkFloatModes(t, image)
	path := filepath.Join(t.TempDir(), "k.co")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), filepath.Join(rocm.Root, "bin", "llvm-objdump-19"), "-d", "-l", path).Output()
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
	place = regexp.MustCompile(`^; .*/([^/]+):(\d+)$`)
	fused = regexp.MustCompile(`\bv_(pk_|dual_)?(fma|mad|mac)\w*_f(16|32|64)`)
	// These cards divide, and make an integer of 64 bits of a float, in steps that fuse. Square
	// roots and FMA itself are on lines of hiprtc's own header.
	asksToFuse = regexp.MustCompile(` [/%] |SATURATE\([iu]64`)
	// The bus carries no other atomics than these.
	anyAtomic, busAtomic = regexp.MustCompile(`\b(global|flat|buffer)_atomic_\w+`), regexp.MustCompile(`_(add|sub|swap|cmpswap)(_x2|_[bu]32|_[bu]64)?$`)
)

// unasked lists the instructions that fuse on a line which does not ask for that, and the atomics
// that the host's memory may lose. texts has the lines of each source, by its name.
func unasked(code string, texts map[string][]string, fast bool) (found []string) {
	at, may := "no line", false
	for line := range strings.SplitSeq(code, "\n") {
		if m := place.FindStringSubmatch(line); m != nil {
			at, may = m[1]+":"+m[2], m[1] == "hiprtc_runtime.h"
			if n, _ := strconv.Atoi(m[2]); n > 0 && texts[m[1]] != nil {
				text := texts[m[1]][n-1]
				at, may = at+": "+strings.TrimSpace(text), asksToFuse.MatchString(text)
			}
		}
		if atomic := anyAtomic.FindString(line); atomic != "" && !busAtomic.MatchString(atomic) || !fast && !may && fused.MatchString(line) {
			instruction, _, _ := strings.Cut(line, "//")
			found = append(found, strings.TrimSpace(instruction)+" at "+at)
		}
	}
	return found
}

// It also shows that unasked finds what it looks for.
func TestHIPArithmeticIsExactUnlessFast(t *testing.T) {
	const text = `extern "C" __global__ void k(float *f, double *d, char *a, char *b, long long *out) {
	f[0] = f[1] * f[2] + f[3];
	d[0] = d[1] * d[2] + d[3];
	f[4] = f[5] / f[6];
	f[7] = sqrtf(f[8]);
	atomicOr((int *)out + 2, 1);
}
extern "C" __global__ void alias(char *a, char *b, long long *out) { *(long long *)a = 1, *(double *)b = 2, *out = *(long long *)a; }`
	texts := map[string][]string{"k.hip": strings.Split(text, "\n")}
	for i, arch := range amdCards {
		if !*everyKernel && i > 0 {
			break
		}
		for fast, want := range map[bool]int{false: 1, true: 3} {
			code := machineCode(t, arch, nvrtc.Source{Text: text, Fast: fast})
			_, alias, _ := strings.Cut(code, "<alias>:")
			if found := unasked(code, texts, false); len(found) != want {
				t.Errorf("%s, fast %t: found %q, want %d", arch, fast, found, want)
			}
			// A rounded root ends by trying its two neighbours.
			rounds := strings.Contains(code, "v_div_fixup_f32") && strings.Contains(code, "v_cmp_class_f32")
			if rereads := strings.Contains(alias, "global_load"); rounds == fast || !rereads {
				t.Errorf("%s, fast %t: rounds correctly %t, allows for aliases %t\n%s", arch, fast, rounds, rereads, code)
			}
		}
	}
}

func TestHIPCompilesEveryKernelAndRingUnfused(t *testing.T) {
	files := directives(t)
	sample := []string{"internal/device/selftest/bits_kernel.go"}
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
	batches := map[batch]map[string][]string{}
	for _, e := range entries {
		instances, err := bundles(unit, e)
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
				batches[b] = map[string][]string{}
			}
			batches[b][e.Name] = strings.Split(texts[turn%2], "\n")
		}
	}
	for b, texts := range batches {
		if found := unasked(machineCode(t, b.arch, nvrtc.Source{Text: together(texts), Fast: b.fast}), texts, b.fast); found != nil {
			t.Errorf("%s has %d instructions that were not asked for, such as\n%s", b.arch, len(found), strings.Join(found[:min(len(found), 5)], "\n"))
		}
	}
}

var definition = regexp.MustCompile(`#define (\w+)`)

// together makes one source of several, since hiprtc spends longer on its own header than on most kernels.
func together(texts map[string][]string) string {
	var all strings.Builder
	for name, lines := range texts {
		text := fmt.Sprintf("#line 1 %q\n%s\n", name, strings.Join(lines, "\n"))
		if len(texts) == 1 {
			return text
		}
		text = fmt.Sprintf("namespace in_%s {\n#define granary_kernel kernel_%[1]s\n#define granary_ring ring_%[1]s\n%s}\n", name, text)
		all.WriteString(text)
		for _, m := range definition.FindAllStringSubmatch(text, -1) {
			all.WriteString("#undef " + m[1] + "\n")
		}
	}
	return all.String()
}
