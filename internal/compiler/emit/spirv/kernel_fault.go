package spirv

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

const siteShift = 2

// A counter counts the steps of loops, and the polls among them.
type counter struct{ steps, polls *ir.Var }

func (k *kernel) counter() counter { return counter{k.variable(k.u32(0)), k.variable(k.Int(0))} }

func (k *kernel) word(kind ir.AtomicKind, address *ir.Instr, operands ...uint64) *ir.Instr {
	args := make([]*ir.Instr, len(operands))
	for i, n := range operands {
		args[i] = k.u32(n)
	}
	return k.atomic(k.coherent, nil, kind, ir.U32, address, args...)
}

// claim sets the status, unless another work-item has ended the launch already.
func (k *kernel) claim(status *ir.Instr) {
	taken := k.word(ir.AtomicSwap, k.fromRoot(ir.I64, claimAt), 1)
	k.Set(k.status, k.Do(ir.Select, k.Do(ir.Eq, taken, k.u32(0)), status, k.u32(uint64(abi.Done))))
}

// gatherChecks makes one Check of those that follow one another with no effect between, as far as
// they need nothing that is loaded there. The loads then come together, behind one branch.
func (k *kernel) gatherChecks(p *ir.Program) *ir.Program {
	k.gathered = map[*ir.Instr][]*ir.Instr{}
	var gather func(body []*ir.Instr) []*ir.Instr
	gather = func(body []*ir.Instr) (out []*ir.Instr) {
		// late has what stays behind the checks, in the order of behind.
		var checks, behind []*ir.Instr
		late := map[*ir.Instr]bool{}
		flush := func() {
			if n := len(checks); n > 0 {
				k.gathered[checks[n-1]] = checks
			}
			out, checks, behind = append(append(out, checks...), behind...), nil, nil
			clear(late)
		}
		for _, in := range body {
			switch waits := slices.ContainsFunc(in.Args, func(a *ir.Instr) bool { return late[a] }); {
			case in.Op == ir.Check:
				if waits {
					flush()
				}
				checks = append(checks, in)
			case in.Op == ir.Load, waits && in.Op.IsArithmetic():
				behind, late[in] = append(behind, in), true
			case in.Op.IsArithmetic(), in.Op == ir.Get:
				out = append(out, in)
			case in.Op.IsConstruct():
				flush()
				construct := *in
				construct.Body, construct.Else = gather(in.Body), gather(in.Else)
				out = append(out, &construct)
			default:
				flush()
				out = append(out, in)
			}
		}
		flush()
		return out
	}
	gathered := *p
	gathered.Body = gather(p.Body)
	return &gathered
}

// check only notes the first fault, since drivers would inline a whole report at each one.
func (k *kernel) check(old *ir.Instr) {
	checks, ok := k.gathered[old], k.Bool(true)
	if k.gathered == nil {
		checks = []*ir.Instr{old}
	}
	for _, c := range checks {
		ok = k.Do(ir.And, ok, k.value(c.Args[0]))
	}
	k.If(k.Do(ir.Not, ok), func() {
		var first [3]*ir.Instr
		for _, c := range slices.Backward(checks) {
			for i, v := range [3]*ir.Instr{k.value(c.Args[1]), k.value(c.Args[2]), k.u32(uint64(c.Site.ID)<<siteShift | uint64(abi.Faulted))} {
				first[i] = k.Do(ir.Select, k.value(c.Args[0]), cmp.Or(first[i], v), v)
			}
		}
		k.Set(k.operands[0], first[0])
		k.Set(k.operands[1], first[1])
		if k.polled {
			k.claim(first[2])
		} else {
			k.Set(k.status, first[2])
		}
		if k.alive == nil {
			k.Break(k.end)
		}
	}, nil)
}

// report fills in abi.Control.
func (k *kernel) report() {
	var c abi.Control
	failed := func() *ir.Instr { return k.Do(ir.Ne, k.Get(k.status), k.u32(uint64(abi.Done))) }
	if !k.polled {
		k.If(failed(), func() { k.claim(k.Get(k.status)) }, nil)
	}
	k.If(failed(), func() {
		control := k.fromRoot(ir.I64, controlAt)
		fault, status := k.at(control, unsafe.Offsetof(c.Fault)), k.Get(k.status)
		k.store(k.coherent, fault, k.Convert(ir.I64, k.Do(ir.Shr, status, k.u32(siteShift))))
		for i, v := range []*ir.Instr{k.Get(k.operands[0]), k.Get(k.operands[1]), k.global(0), k.global(1), k.global(2)} {
			k.store(k.coherent, k.at(fault, unsafe.Offsetof(c.Fault.A)+8*uintptr(i)), v)
		}
		k.store(k.coherent, k.at(control, unsafe.Offsetof(c.Status)), k.Do(ir.And, status, k.u32(1<<siteShift-1)))
	}, nil)
}

func (k *kernel) poll(old *ir.Instr) *ir.Instr {
	stop, c := k.variable(k.Bool(false)), k.alone
	if old.Bits == opt.Together {
		c = k.together
	}
	steps := k.Do(ir.Add, k.Get(c.steps), k.u32(1))
	k.Set(c.steps, steps)
	k.If(k.Do(ir.Eq, k.Do(ir.And, steps, k.u32(abi.PollSteps-1)), k.u32(0)), func() {
		polls := k.Do(ir.Add, k.Get(c.polls), k.Int(1))
		k.Set(c.polls, polls)
		switch {
		case k.alive == nil:
			k.If(k.mustStop(polls), func() { k.Break(k.end) }, nil)
		case old.Bits != opt.Together:
			k.Set(stop, k.mustStop(polls))
		default:
			if k.verdict == nil {
				k.verdict = k.region(ir.Shared, 4)
			}
			k.If(k.Do(ir.Eq, k.thread, k.u32(0)), func() { k.store(k.verdict, k.Int(0), k.Convert(ir.U32, k.mustStop(polls))) }, nil)
			k.barrier()
			k.Set(stop, k.Do(ir.Ne, k.load(k.verdict, ir.U32, k.Int(0)), k.u32(0)))
			k.barrier()
		}
	}, nil)
	return k.Get(stop)
}

// mustStop is must_stop of the C dialects, where the reasons are.
func (k *kernel) mustStop(polls *ir.Instr) *ir.Instr {
	set := func(word *ir.Instr) *ir.Instr { return k.Do(ir.Ne, word, k.u32(0)) }
	claim := k.fromRoot(ir.I64, claimAt)
	ended := set(k.word(ir.AtomicLoad, claim))
	stop := k.variable(ended)
	k.If(k.Do(ir.Not, ended), func() {
		looking, spent := k.at(claim, 4), k.Do(ir.Le, k.grid(unsafe.Offsetof(abi.Grid{}.Polls), 0), polls)
		k.Set(stop, spent)
		k.If(k.Do(ir.Or, k.Do(ir.Eq, k.Do(ir.And, polls, k.Int(1023)), k.Int(0)), k.Do(ir.Not, set(k.word(ir.AtomicSwap, looking, 1)))), func() {
			k.Set(stop, k.Do(ir.Or, spent, set(k.word(ir.AtomicLoad, k.fromRoot(ir.I64, controlAt)))))
			k.word(ir.AtomicStore, looking, 0)
		}, nil)
		k.If(k.Get(stop), func() { k.claim(k.Do(ir.Select, spent, k.u32(uint64(abi.Exhausted)), k.u32(uint64(abi.Stopped)))) }, nil)
	}, nil)
	return k.Get(stop)
}
