package bind_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/bind"
	"github.com/granary/granary/memory"
)

const fillSource = `package p

import "github.com/granary/granary/kernels"

//granary:kernel
func Fill(t kernels.Thread, v int, out []int) { out[t.X()] = v }
`

// fillMsg is what kernelgen writes for fillSource.
type fillMsg struct {
	kernel *bind.Kernel
	out    []int
	types  []bind.TypeArg
}

func (m fillMsg) BindLaunch(l *kernels.Launch) {
	bind.Start(l, m.kernel, kernels.Range(len(m.out)), func(args bind.Args) func(kernels.Thread) {
		v, out := bind.ValueAt[int](args, 0), bind.SliceAt[int](args, 1)
		return func(t kernels.Thread) { out[t.X()] = v }
	}, m.types...)
	bind.Value(l, 7)
	bind.Slice(l, "Out", memory.Host(m.out))
}

func fill(name, source string, out []int, types ...bind.TypeArg) error {
	ctx := context.Background()
	device, err := actors.Open(ctx, name, actors.Options{})
	if err != nil {
		return err
	}
	defer device.Close(ctx)
	p := bind.NewPackage("example.com/p", "go1.26", fstest.MapFS{"fill.go": {Data: []byte(source)}})
	return device.Run(ctx, fillMsg{p.Kernel("Fill", "kernel group=64x1x1", "v", "out"), out, types})
}

func Example() {
	out := make([]int, 3)
	err := fill("go", fillSource, out)
	fmt.Println(out, err)
	// Output: [7 7 7] <nil>
}

func TestStaleCodeDoesNotRun(t *testing.T) {
	for _, c := range [][3]string{
		{"v int, out []int) { out[t.X()] = v", "w int, out []int) { out[t.X()] = w", "fill.go:6:6: the parameters were [v out] and are now [w out]"},
		{"granary:kernel", "granary:kernel fast", `is now "kernel group=64x1x1 fast"`},
		{"granary:kernel", "granary:kernel group=8", "group=8x1x1"},
		{"//granary:kernel", "", "directive"},
		{"= v", "= elsewhere(v)", "undefined: elsewhere"},
	} {
		out := []int{0}
		err := fill("go", strings.Replace(fillSource, c[0], c[1], 1), out)
		if !errors.Is(err, kernels.ErrStale) || !strings.Contains(err.Error(), c[2]) || !strings.Contains(err.Error(), "run go generate") || out[0] != 0 {
			t.Errorf("with %q got %v and %v", c[1], out, err)
		}
	}
}

func TestTypesThatDevicesDoNotHave(t *testing.T) {
	if err := fill("go", fillSource, nil, bind.Type[string]()); !errors.Is(err, kernels.ErrMessage) {
		t.Errorf("a string as a type argument gave %v", err)
	}
	source := strings.NewReplacer("v int", "v struct{ P *int }", "= v", "= 1").Replace(fillSource)
	if err := fill("go", source, nil); !errors.Is(err, kernels.ErrRefused) {
		t.Errorf("a pointer in an argument gave %v", err)
	}
}

func TestAnEditThatTheCompilerRefuses(t *testing.T) {
	err := fill("cpu", strings.Replace(fillSource, "= v", "= map[int]int{}[v]", 1), nil)
	if errors.Is(err, actors.ErrNoDevice) {
		testenv.Missing(t, "%v", err)
	}
	if !errors.Is(err, kernels.ErrRefused) || !strings.Contains(err.Error(), "fill.go:6:") {
		t.Errorf("got %v", err)
	}
}
