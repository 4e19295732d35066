package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
)

const gradSource = `package anything

import "github.com/granary/granary/kernels"

type Body struct {
	Mass float64
	Kind int32
}

type World struct {
	Bodies []Body
	Counts []int
	Pull   float64
}

//granary:derivative ten
func same(x float64) float64 { return x }

func ten(_, _ float64) float64 { return 10 }

//granary:kernel
func Weigh(t kernels.Thread, n int, w World, m kernels.Matrix[float64]) {
	println(n)
	m.Set(0, t.X(), same(w.Bodies[t.X()].Mass)*w.Pull)
}
`

func TestKernelGrad(t *testing.T) {
	inKernelFolder(t)
	if err := os.WriteFile("g.go", []byte(gradSource), 0o600); err != nil {
		t.Fatal(err)
	}
	const weigh = `grad g.go Weigh --device cpu --over 1 --args {"n":1,"w":{"Bodies":[{"Mass":2,"Kind":7}],"Counts":[4],"Pull":3},"m":[[5,6]]} --adjoints `
	const weights = `{"m":[[1,0.5]],"w":{"Bodies":[{"Mass":100,"Kind":9}]}}`
	const gradient = `{"w":{"Bodies":[{"Mass":130,"Kind":0}],"Counts":[0],"Pull":2},"m":[[0,0.5]]}` + "\n"
	node := granarytest.Start(t, 0).Add(granary.Config{Devices: []string{"cpu"}})
	for _, line := range []string{weigh + weights, weigh + weights + " --addr " + node.Address()} {
		if status, stdout, stderr := runKernel(t, line); status != 0 || stdout != gradient {
			t.Errorf("%s: status %d, %q and %q; want %q", line, status, stdout, stderr, gradient)
		}
	}
	if node.Devices()[0].Stats().Launches == 0 {
		t.Error("the node ran nothing")
	}
	for line, want := range map[string]string{
		weigh + `{"m":[[1],[2]]}`:                 "the weights are 2×1 and the matrix is 1×2",
		weigh + `{"w":{"Bodies":[]}}`:             "0 weights for 1 elements",
		weigh + `{"w":{"Pull":1}}`:                "only a slice that holds floats",
		weigh + `{"n":1}`:                         "only a slice that holds floats",
		weigh + `{"z":[1]}`:                       `unknown parameter "z"`,
		weigh + `@missing.json`:                   "--adjoints: open missing.json",
		strings.TrimSuffix(weigh, " --adjoints "): "--adjoints is missing",
		`grad k.go Saxpy --device cpu --over 2 --args @args.json --adjoints {"y":[1]}`: "kernel Saxpy (k.go:7): index 1 out of range",
	} {
		if status, stdout, stderr := runKernel(t, line); status == 0 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, %q and %q; want %q", line, status, stdout, stderr, want)
		}
	}
}
