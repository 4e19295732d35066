package spirv

import (
	"fmt"
	"math"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// A translator writes what a shader has built.
type translator struct {
	*module
	shader *shader
	values map[*ir.Instr]word
	vars   map[*ir.Var]word
	arrays map[*ir.Region]word
	// open has the Blocks and Loops around the present instruction, the outermost first.
	open []*construct
	// escape is a variable. SPIR-V leaves only the innermost loop, so a Break from further in puts its
	// target's place in open there, and each loop on the way passes it on.
	escape word
	// ended is set once the present block has its branch.
	ended bool
	// branches counts those around the present instruction, and depth is the manifest's.
	branches, depth int
}

type construct struct {
	label *ir.Label
	merge word
	// passed and reached say that an escape may go through it, and may end at it.
	passed, reached bool
}

const noEscape = math.MaxUint32

func translate(s *shader, threads int) string {
	t := &translator{module: newModule(), shader: s, values: map[*ir.Instr]word{}, vars: map[*ir.Var]word{}, arrays: map[*ir.Region]word{}}
	t.escape = t.variable(inFunction, t.scalar(ir.U32))
	t.code.add(opStore, t.escape, t.number(noEscape))
	t.body(s.Program().Body)
	manifest := Manifest{Threads: threads, Depth: t.depth, Tables: s.tables}
	for r := range t.arrays {
		if r.Space == ir.Shared {
			manifest.Shared += int(r.Size+7) &^ 7
		}
	}
	return t.bytes(manifest)
}

// value reads a leaf afresh at each use, of which a shader has few.
func (t *translator) value(in *ir.Instr) word {
	u32, u64 := t.scalar(ir.U32), t.scalar(ir.U64)
	builtIn := func(name string, which, typ word) word {
		v, ok := t.declared[name]
		if !ok {
			v = t.variable(inInput, typ)
			t.declared[name] = v
			t.marks.add(opDecorate, v, markBuiltIn, which)
		}
		return t.do(opLoad, typ, v)
	}
	switch in.Op {
	case ir.Const:
		return t.constant(in.Type, in.Bits)
	case ir.Arg:
		if t.declared["root"] == 0 {
			t.declared["root"] = t.variable(inPushConstant, t.block(u64))
		}
		return t.do(opLoad, u64, t.do(opAccessChain, t.typ(opTypePointer, inPushConstant, u64), t.declared["root"], t.number(0)))
	case ir.Size:
		typ := t.scalar(ir.Bool)
		return t.convert(ir.I64, ir.Bool, t.once(fmt.Sprint("switch", in.Bits), func(id word) {
			t.globals.add(opSpecConstantFalse, typ, id)
			t.marks.add(opDecorate, id, markSpecID, word(in.Bits))
		}))
	case ir.LocalIndex:
		return t.do(opUConvert, u64, builtIn("index", builtInLocalIndex, u32))
	case ir.Group:
		return t.do(opUConvert, u64, t.do(opCompositeExtract, u32, builtIn("group", builtInGroup, t.typ(opTypeVector, u32, 3)), word(in.Bits)))
	}
	return t.values[in]
}

func (t *translator) body(body []*ir.Instr) {
	for _, in := range body {
		t.values[in] = t.instruction(in)
	}
}

func (t *translator) instruction(in *ir.Instr) word {
	switch in.Op {
	case ir.If:
		t.branch(t.value(in.Args[0]), func() { t.body(in.Body) }, in.Else)
	case ir.Block, ir.Loop:
		t.loop(in)
	case ir.Break:
		t.leave(in.Label)
	case ir.Get:
		return t.do(opLoad, t.scalar(in.Type), t.local(in.Var))
	case ir.Set:
		t.code.add(opStore, t.local(in.Var), t.value(in.Args[0]))
	case ir.Barrier:
		t.code.add(opControlBarrier, t.number(scopeWorkgroup), t.number(scopeWorkgroup), t.number(orderAll))
	case ir.Atomic:
		return t.atomic(in)
	case ir.Load, ir.Store:
		return t.access(in)
	default:
		return t.arithmetic(in)
	}
	return 0
}

func (t *translator) local(v *ir.Var) word {
	if t.vars[v] == 0 {
		t.vars[v] = t.variable(inFunction, t.scalar(v.Type))
	}
	return t.vars[v]
}

func (t *translator) begin(label word) {
	t.code.add(opLabel, label)
	t.ended = false
}

func (t *translator) jump(to word) {
	if !t.ended {
		t.code.add(opBranch, to)
	}
	t.ended = true
}

func (t *translator) branch(condition word, then func(), otherwise []*ir.Instr) {
	t.branches++
	defer func() { t.branches-- }()
	t.depth = max(t.depth, t.branches, len(t.open))
	yes, merge := t.id(), t.id()
	no := merge
	if len(otherwise) > 0 {
		no = t.id()
	}
	t.code.add(opSelectionMerge, merge, 0)
	t.code.add(opBranchConditional, condition, yes, no)
	t.begin(yes)
	then()
	t.jump(merge)
	if no != merge {
		t.begin(no)
		t.body(otherwise)
		t.jump(merge)
	}
	t.begin(merge)
}

// loop writes a Block as a loop that never repeats.
func (t *translator) loop(in *ir.Instr) {
	head, first, again, c := t.id(), t.id(), t.id(), &construct{label: in.Label, merge: t.id()}
	t.jump(head)
	t.begin(head)
	t.code.add(opLoopMerge, c.merge, again, 0)
	t.jump(first)
	t.begin(first)
	t.open = append(t.open, c)
	t.body(in.Body)
	t.open = t.open[:len(t.open)-1]
	if in.Op == ir.Block && !t.ended {
		t.exit(c)
	}
	t.jump(again)
	t.begin(again)
	t.jump(head)
	t.begin(c.merge)
	if depth := len(t.open); c.passed {
		further := t.do(opULessThan, t.scalar(ir.Bool), t.do(opLoad, t.scalar(ir.U32), t.escape), t.number(word(depth)))
		t.branch(further, func() { t.exit(t.open[depth-1]) }, nil)
	}
	if c.reached {
		t.code.add(opStore, t.escape, t.number(noEscape))
	}
}

func (t *translator) leave(label *ir.Label) {
	target, innermost := slices.IndexFunc(t.open, func(c *construct) bool { return c.label == label }), len(t.open)-1
	if target < innermost {
		t.code.add(opStore, t.escape, t.number(word(target)))
		t.open[target].reached = true
		for _, c := range t.open[target+1:] {
			c.passed = true
		}
	}
	t.exit(t.open[innermost])
}

// exit leaves the innermost loop.
func (t *translator) exit(c *construct) {
	if !t.shader.flat {
		t.jump(c.merge)
		return
	}
	t.branch(t.do(opIEqual, t.scalar(ir.Bool), t.value(t.shader.spread), t.constant(ir.I64, 0)), func() { t.jump(c.merge) }, nil)
}
