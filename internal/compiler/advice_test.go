package compiler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/abi"
)

// notesOf returns what is said of a kernel, whose body starts on line 9.
func notesOf(t *testing.T, body string, alone bool) (compiler.Code, string) {
	t.Helper()
	program := strings.Replace(kernel("type pixel struct{ r, g, b float32 }", body), "out []int", "n int, a, out []float32, at []int32, px []pixel", 1)
	b, err := open(packages(program)).Bundle("K")
	must(t, err)
	k, err := compiler.Compile(b)
	must(t, err)
	code, err := k.Emit(compiler.Options{Width: 8})
	must(t, err)
	return code, fmt.Sprint(code.Notes(alone))
}

func TestNaturalFormsGetWholeVectors(t *testing.T) {
	for _, body := range []string{
		"for _, v := range a[t.X() : t.X()+n] { out[t.X()] += v }",
		"for _, v := range a[t.X()*n : (t.X()+1)*n] { out[t.X()] += v }",
		"for j := t.X() * n; j < (t.X()+1)*n; j++ { out[t.X()] += a[j] }",
		"j := t.X(); for range n { out[t.X()] += a[j]; j += n }",
		"out[t.X()] = a[min(t.X()+1, n-1)] - a[max(t.X()-1, 0)]",
		"j := t.X() - 1; if j < 0 { j += n }; out[t.X()] = a[j]",
		"out[t.X()] = a[(t.X()+1)%n] - a[(t.X()+n-1)%n]",
		"i := int32(t.X()); out[i] = a[i+1]",
		"out[t.X()*n+t.Y()] = a[t.X()*n+t.Y()]",
		"y, x := t.X()/n, t.X()%n; out[t.X()] = a[y*n+min(x+1, n-1)]",
		"p := &px[t.X()]; if p.r < p.g { p.r = p.b }; p.g *= p.b",
		"out[t.X()] += 1; out[t.X()] *= a[n*n]",
		"kernels.AtomicAdd(&at[0], int32(a[t.X()]))",
	} {
		if _, notes := notesOf(t, body, false); !strings.Contains(notes, "run in lanes") || strings.Contains(notes, "at a time") || strings.Contains(notes, "most trips") {
			t.Errorf("%s\n%s", body, notes)
		}
	}
}

func TestNotesNameTheLineAndTheCause(t *testing.T) {
	for _, c := range []struct {
		body  string
		alone bool
		want  string
	}{
		{"\nout[t.X()] = a[at[t.X()]]", false, "k.go:10: this reads a one lane at a time; have neighbouring"},
		{"for range at[t.X()] {\nout[t.X()] *= 2 }", false, "k.go:9: this loop has vectors across work-items, which all wait"},
		{"for j := range n {\nout[j] += a[at[t.X()]+int32(j)] }", false, "k.go:10: no lanes, since a check here follows"},
		{"for {\nif kernels.AtomicCompareAndSwap(&at[0], 0, 1) { break } }", false, "k.go:10: no lanes, since a loop uses the result"},
		{"var s float32\nfor _, v := range a { s += v }; out[t.X()] = s", true, "k.go:10: this loop has no vectors: each trip needs a float"},
		{"for j := range n {\nif a[at[j]] > 0 { out[t.X()] = 1 } }", true, "k.go:9: this loop has no vectors: line 10 is checked"},
		{"for _, v := range a { if v > 0 { return } }; out[t.X()] = 1", true, "k.go:9: this loop has no vectors: it can end early"},
		{"for j := range n { out[t.X()*n+j] = a[j] }", true, "k.go:9: this loop is left to the C compiler"},
		{"for range t.Local() { out[t.X()]++ }", false, "k.go:9: this loop has no vectors: the work-items of a group"},
	} {
		if _, notes := notesOf(t, c.body, c.alone); !strings.Contains(notes, c.want) {
			t.Errorf("%s\n got %s\nwant %s", c.body, notes, c.want)
		}
	}
}

func TestALargeKernelIsCompiledInHaste(t *testing.T) {
	for body, want := range map[string]int{
		strings.Repeat("if a[n] > 0 { out[n]++ }\n", 20):                           0,
		numbered(500, "if a[n] > %[1]d { out[n]++ }"):                              1,
		strings.Repeat("for range n {", 30) + "out[0]++" + strings.Repeat("}", 30): 2,
	} {
		if code, notes := notesOf(t, body, false); abi.HintsOf(code.Source).Haste != want || strings.Contains(notes, "in good time") != (want > 0) {
			t.Errorf("%.40s: the haste is %d, want %d: %s", body, abi.HintsOf(code.Source).Haste, want, notes)
		}
	}
}
