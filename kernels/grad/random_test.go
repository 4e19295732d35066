package grad_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/kerneltest"
)

var (
	randomKernels = flag.Int("kernels", 8, "how many random kernels to differentiate")
	randomDevice  = flag.String("device", "", "where to run those, if not in the interpreter")
)

// A smooth writes a random kernel whose results are smooth in its floats: only integers steer it.
// Each expression keeps to about the size of its operands.
type smooth struct {
	*rand.Rand
	groups   bool
	counters []string
	labels   int
	// inStep is set if the innermost loop may have barriers, so that no work-item may leave a trip alone.
	inStep bool
}

func (g *smooth) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// index is from 0 to 7.
func (g *smooth) index() string {
	base := g.pick(append([]string{"i", "i", "3", "n[i]", "n[i+1]"}, g.counters...)...)
	return fmt.Sprintf("(%s+%d)%%8", base, g.IntN(8))
}

func (g *smooth) condition() string { return fmt.Sprintf("%s < %d", g.index(), 1+g.IntN(7)) }

func (g *smooth) place() string {
	return g.pick("a", "b", "c", "a", "b", "*p", "pair.u", "local["+g.index()+"]", "y[i]", "rows[8*i+"+g.index()+"]")
}

func (g *smooth) expression(depth int) string {
	if depth == 0 {
		return g.pick(g.place(), g.place(), g.place(), "k", "0.7", "x[i]", "x[i+1]", "x[i+2]", "w["+g.index()+"]")
	}
	form := g.pick("($1 + $2) / 2", "($1 - $2) / 2", "$1 * math.Tanh($2)", "$1 / (1 + square($2))", "math.Sin($1) * $2", "math.Exp(-square($1))", "math.Log(1.5 + math.Cos($1))",
		"math.Sqrt(0.5 + square($1))", "math.Atan($1 * $2)", "math.Erf($1)", "-($1)", "math.FMA($1, 0.5, $2)", "$1")
	return strings.NewReplacer("$1", "float64("+g.expression(g.IntN(depth))+")", "$2", "float64("+g.expression(g.IntN(depth))+")").Replace(form)
}

// block writes statements. With together, all of a group runs them.
func (g *smooth) block(depth int, together bool) string {
	var text strings.Builder
	for range 1 + g.IntN(3) {
		text.WriteString(g.statement(depth, together) + "\n")
	}
	return "{\n" + text.String() + "}"
}

func (g *smooth) statement(depth int, together bool) string {
	switch choice := g.IntN(12); {
	case choice < 2 && depth > 0:
		return fmt.Sprintf("if %s %s else %s", g.condition(), g.block(depth-1, false), g.block(depth-1, false))
	case choice < 5 && depth > 0:
		return g.loop(depth, together)
	case choice == 5 && len(g.counters) > 0 && !g.inStep:
		return fmt.Sprintf("if %s { %s }", g.condition(), g.pick("break", "continue"))
	case choice == 5 && !g.groups:
		return fmt.Sprintf("if %s == 0 { y[i] += a; return }", g.index())
	case choice == 6:
		return g.pick("p = &a", "p = &local["+g.index()+"]", "p = &y[i]", "pair.u, pair.v = pair.v, c", "kernels.AtomicAdd(&sums["+g.index()+"], "+g.expression(1)+")")
	case choice < 9 && together:
		return g.pick("b = kernels.GroupSum(t, "+g.expression(1)+") / 4", "a = kernels.SubgroupShuffle(t, b, "+g.index()+")",
			"tile[t.Local()] = "+g.expression(1)+"\nt.Barrier()\nc = tile["+g.index()+"]\nt.Barrier()")
	}
	return g.place() + " = " + g.expression(2)
}

func (g *smooth) loop(depth int, together bool) string {
	g.labels++
	j := fmt.Sprint("j", g.labels)
	bound := g.pick("2", "9", "n[0]%3+1", "n[i]%4", "i%3")
	together = together && !strings.Contains(bound, "i") && g.IntN(2) == 0
	outer := g.inStep
	g.counters, g.inStep = append(g.counters, j), together
	defer func() { g.counters, g.inStep = g.counters[:len(g.counters)-1], outer }()
	head := g.pick("for J := range N", "for J := N; J > 0; J--", "for J := 1; J <= N; J *= 2")
	return strings.NewReplacer("J", j, "N", bound).Replace(head+" { _ = J\n") + g.block(depth-1, together) + "\n}"
}

func smoothKernel(seed uint64) string {
	g := &smooth{Rand: rand.New(rand.NewPCG(seed, 2))}
	shared := ""
	if g.groups = g.IntN(4) == 0; g.groups {
		shared = "tile := kernels.Shared[[8]float64](t); _ = tile"
	}
	return fmt.Sprintf(`package p
import ("math"; "github.com/granary/granary/kernels")
func square(x float64) float64 { return x * x }
//granary:kernel group=4
func K(t kernels.Thread, k float64, x, w, y, rows, sums []float64, n []int) {
i := t.X()
a, b, c := x[i], w[0], math.Sin(k)
var local [8]float64
pair, p := struct{ u, v float64 }{a, k}, &b
%s
%s
%s
y[i] += a*b + c + *p*pair.u + local[i%%8]
}`, shared, g.block(3, g.groups), g.block(2, g.groups))
}

func TestRandomKernelsAgreeWithCentralDifferences(t *testing.T) {
	runner, over := kernels.Runner(kerneltest.Runner{}), kernels.Range(7)
	if *randomDevice != "" {
		runner, over = testdevice.Open(t, *randomDevice, actors.Options{Threads: 1}), kernels.Range(45)
	}
	for seed := range uint64(*randomKernels) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			text := smoothKernel(seed)
			defer func() {
				if t.Failed() {
					t.Log(text)
				}
			}()
			k, err := compile(open("random.go", text), "K")
			if err != nil {
				t.Fatal(err)
			}
			newTrial(k, over, seed).check(t, runner)
		})
	}
}
