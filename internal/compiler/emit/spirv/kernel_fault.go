package spirv

import (
	"unsafe"

	"github.com/granary/granary/internal/compiler/abi"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/opt"
)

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

// check only notes a fault, since drivers would inline a whole report at each one.
func (k *kernel) check(old *ir.Instr) {
	k.If(k.Do(ir.Not, k.value(old.Args[0])), func() {
		for i, v := range []*ir.Instr{k.Int(int64(old.Site.ID)), k.value(old.Args[1]), k.value(old.Args[2])} {
			k.Set(k.fault[i], v)
		}
		if faulted := k.u32(uint64(abi.Faulted)); k.polled {
			k.claim(faulted)
		} else {
			k.Set(k.status, faulted)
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
		for i, v := range append(k.fault[:], k.item[:]...) {
			k.store(k.coherent, k.at(control, unsafe.Offsetof(c.Fault)+8*uintptr(i)), k.Get(v))
		}
		k.store(k.coherent, k.at(control, unsafe.Offsetof(c.Status)), k.Get(k.status))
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
