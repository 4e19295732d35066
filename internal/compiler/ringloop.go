package compiler

import (
	"fmt"
	"maps"
	"reflect"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/granary/granary/internal/compiler/emit"
	"github.com/granary/granary/internal/compiler/emit/spirv"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/compiler/opt"
	"github.com/granary/granary/internal/compiler/ringloop"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/ring/layout"
)

// EmitRings prints the kernel of rings that are opened together. The
// shape lists them in the same order.
func EmitRings(dialect Dialect, shape *layout.Shape, rings []*Ring) string {
	key := fmt.Sprint(dialect, *shape)
	for _, r := range rings {
		key += fmt.Sprint(r.Bundle.Hash())
	}
	text, ok := printedRings.Get(key)
	if !ok {
		text = printRings(dialect, shape, rings)
		printedRings.Add(key, text)
	}
	return text
}

// printedRings saves translating the whole kernel each time that the same rings are opened.
var printedRings, _ = lru.New[string, string](32) // only a size below 1 fails

func printRings(dialect Dialect, shape *layout.Shape, rings []*Ring) string {
	switch dialect {
	case HIP:
		return emit.HIP(EmitRings(CUDA, shape, rings))
	case OpenCL:
		return emit.RingOpenCL(ringProgram(ringloop.Target{Line: true, Addresses: true}, shape, rings), shape.Outgoing)
	case SPIRV:
		p := ringProgram(ringloop.Target{Line: true}, shape, rings)
		return spirv.Bare(p, p.Regions[:layout.Args], p.Group[0], true)
	case CUDA:
		return emit.RingCUDA(ringProgram(ringloop.Target{Line: true, Addresses: true, Warp: true, Hints: true}, shape, rings))
	}
	return emit.RingCPU(ringProgram(ringloop.Target{Line: true, Addresses: true, Hints: true, Ahead: 16}, shape, rings))
}

// ringProgram leaves a pointer unresolved if it may be into several arguments, as that to a message is.
func ringProgram(target ringloop.Target, shape *layout.Shape, rings []*Ring) *ir.Program {
	loop := lower.RingLoop{Target: target, Shape: shape, Undoable: map[*ir.Instr]bool{}}
	for _, r := range rings {
		loop.Handlers = append(loop.Handlers, &r.Handler)
		maps.Copy(loop.Undoable, opt.Undoable(r.Program, r.State))
	}
	unit, entry := ringSource()
	return opt.Simplify(ours(lower.LowerRingLoop(unit, entry, loop)))
}

// ringEntry is not in package ringloop, where tools would take it for a kernel like any other.
const ringEntry = "package ringloop\n//granary:kernel group=32\nfunc entry(worker uint32, task uint64) { Run(worker, task) }\n"

var ringSource = sync.OnceValues(func() (*source.Unit, source.Entry) {
	root := ours(source.ReadPackage(reflect.TypeFor[ringloop.Target]().PkgPath(), ringloop.Source))
	root.Files = append(root.Files, source.File{Name: "entry.go", Text: ringEntry})
	unit := source.Open(root, func(path string) (source.Package, error) { return source.ReadPackage(path, layout.Source) })
	return unit, ours(unit.Entry("entry"))
})

// ours takes the result of a step that no user's source can make fail.
func ours[T any](result T, err error) T {
	if err != nil {
		panic(fmt.Errorf("the kernel of rings does not compile, which is a bug in Granary: %w", err))
	}
	return result
}
