package compiler_test

import (
	"testing"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/ring/layout"
)

// eachRingShape gives the kernels of a GPU, for two rings whose handlers do all that one can.
func eachRingShape(t *testing.T, visit func(t *testing.T, shape *layout.Shape, rings []*compiler.Ring)) {
	file := source.File{Name: "r.go", Text: `package p; import "` + source.RingPath + `"
var out, weights = ringkernel.NewOutput[int32]("out"), ringkernel.NewBuffer[int32]("weights")
var primes = [4]int32{2, 3, 5, 7}
//granary:ring
func Count(c ringkernel.Context, n *[4]int32, by int32) int32 {
	p := &n[0]
	if by > 3 { p = &by }
	for i := range by { *p += primes[i] * weights.In(c)[i] }
	out.Publish(c, *p)
	CountRing.Send(c, c.Key(), by-1)
	if by == 0 { c.Delete() }
	return n[by]
}`}
	bundle, err := source.Open(source.Package{Path: "example.com/p", Files: []source.File{file}}, source.Library).Bundle("Count")
	if err != nil {
		t.Fatal(err)
	}
	r, err := compiler.CompileRing(bundle)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"lanes", "passes", "timed"} {
		numbers := layout.Ring{State: 16, Message: 4, Reply: 4, Links: make([]int, len(r.Handles))}
		strings := numbers
		strings.MaxKeyLen = 20
		shape := layout.NewShape([]layout.Ring{numbers, strings}, 4)
		if shape.Mail, shape.Passes = true, name != "lanes"; name == "timed" {
			shape.Rings[0] = shape.Rings[0].WithTimers(2)
			shape.KeepTime()
		}
		t.Run(name, func(t *testing.T) { visit(t, shape, []*compiler.Ring{r, r}) })
	}
}

// The disk cache goes by the text. The two names of C are translated apart.
func TestTheKernelOfRingsPrintsAlikeEachTime(t *testing.T) {
	eachRingShape(t, func(t *testing.T, shape *layout.Shape, rings []*compiler.Ring) {
		other := make(chan string)
		go func() { other <- compiler.EmitRings("", shape, rings) }()
		if compiler.EmitRings(compiler.C, shape, rings) != <-other {
			t.Error("two goroutines got different texts")
		}
	})
}
