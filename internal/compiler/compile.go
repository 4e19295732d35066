package compiler

import (
	"fmt"
	"go/token"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/compiler/lower"
	"github.com/granary/granary/internal/compiler/opt"
	"github.com/granary/granary/internal/compiler/source"
)

const (
	// maxInstructions bounds a kernel after optimisation, so that a C compiler
	// takes seconds over it and not hours.
	maxInstructions = 20_000
	// maxPrivateBytes bounds the locals that stay in memory.
	maxPrivateBytes = 128 << 10
)

// Compile checks a kernel and translates it. An error about the source matches
// source.ErrRefused, and lists all that is wrong as source.Errors.
func Compile(b *source.Bundle) (*Kernel, error) {
	unit, entry, err := b.Open()
	if err != nil {
		return nil, err
	}
	if entry.Kind != source.Kernel {
		return nil, refusal(entry.Pos, "%s is a %s, not a kernel", entry.Name, entry.Kind)
	}
	lowered, err := lower.Lower(unit, entry, b.TypeArgs)
	if err != nil {
		return nil, err
	}
	k, err := finish(lowered, entry)
	if err == nil {
		k.Bundle = b
	}
	return k, err
}

func finish(lowered *lower.Kernel, entry source.Entry) (*Kernel, error) {
	if entry.Derived {
		return differentiable(lowered, entry)
	}
	// All are made at once, so that a kernel is refused for every device or for none.
	p, err := optimise(opt.Answer(lowered.Program, ir.HasSubgroups), entry)
	inMemory := p
	if err == nil && has(lowered.Program, ir.HasSubgroups) {
		inMemory, err = optimise(opt.Answer(lowered.Program), entry)
	}
	inTurn := inMemory
	if err == nil && has(lowered.Program, ir.InTurn) {
		inTurn, err = optimise(opt.Answer(lowered.Program, ir.InTurn), entry)
	}
	if err != nil {
		return nil, err
	}
	k := &Kernel{
		Directive: entry.Directive, Name: entry.Name, ArgBytes: int(lowered.ArgBytes),
		UsesGroups: usesGroups(p) || usesGroups(inMemory), Instructions: ir.Count(p.Body), Loops: has(p, ir.Loop),
		PrivateBytes: privateBytes(p), Variables: lowered.Program.Variables, program: p, inMemory: inMemory, inTurn: inTurn, pos: entry.Pos,
	}
	k.Float64, k.Atomics64 = needs(p)
	if log := lowered.Log; log.Region != nil {
		k.Prints, k.LogOffset = log.Calls, int(log.Region.Offset)
	}
	for _, param := range lowered.Params {
		k.Params = append(k.Params, Param{
			Name: param.Name, Path: param.Path, Type: param.Type, Size: int(param.Size), Slice: param.Region != nil, Offset: int(param.Offset),
			Read: touches(p, param.Region, ir.Load), Written: touches(p, param.Region, ir.Store),
			region: param.Region,
		})
	}
	k.inPlace = k.inPlacePairs()
	return k, nil
}

func refusal(pos token.Position, format string, args ...any) source.Errors {
	return source.Errors{{Pos: pos, Msg: fmt.Sprintf(format, args...)}}
}

// optimise resolves and simplifies a program, and refuses what shows only then.
func optimise(p *ir.Program, entry source.Entry) (*ir.Program, error) {
	tooLarge := refusal(entry.Pos, "%s is too large with its helpers inlined (the limit is %d instructions); call a large helper from a loop, not from many places", entry.Name, maxInstructions)
	if p = opt.Simplify(p); ir.Count(p.Body) > maxInstructions {
		return nil, tooLarge
	}
	var errs source.Errors
	for _, r := range opt.Escapes(p) {
		errs = append(errs, refusal(r.Pos, "a pointer to %s outlives the loop iteration that made it, which needs allocation; declare it before the loop, or keep an index", r.Name)...)
	}
	p, ok := opt.Resolve(p, maxInstructions)
	if !ok {
		return nil, tooLarge
	}
	p = opt.Simplify(p)
	for _, in := range opt.DivergentBarriers(p) {
		errs = append(errs, refusal(in.Site.Pos, "some work-items of a group may miss this barrier or collective call, since a branch, loop or return before it depends on the work-item; make every work-item reach it, and put only their own work under the condition")...)
	}
	private, seen := int64(0), map[*ir.Region]bool{}
	for in := range ir.All(p.Body) {
		switch r := in.Region; {
		case r == nil:
		case r.ReadOnly() && in.Op != ir.Load:
			errs = append(errs, refusal(in.Site.Pos, "this may write to %s, which is a constant table; copy it into a local array, or pass it as a slice", r.Name)...)
		case r.Space == ir.Private && !seen[r] && private <= maxPrivateBytes:
			seen[r] = true
			if private += r.Size; private > maxPrivateBytes {
				errs = append(errs, refusal(r.Pos, "%s takes the kernel's local arrays to %d bytes and the limit is %d; pass a scratch slice, or pass arrays by pointer", r.Name, private, maxPrivateBytes)...)
			}
		}
	}
	return p, errs.Err()
}

func privateBytes(p *ir.Program) (total int) {
	seen := map[*ir.Region]bool{nil: true}
	for in := range ir.All(p.Body) {
		if r := in.Region; !seen[r] && r.Space == ir.Private {
			seen[r], total = true, total+int(r.Size)
		}
	}
	return total
}

func has(p *ir.Program, ops ...ir.Op) bool {
	is := func(in *ir.Instr) bool { return slices.Contains(ops, in.Op) }
	return ir.Contains(p.Body, func(in *ir.Instr) bool { return is(in) || slices.ContainsFunc(in.Args, is) })
}

func usesGroups(p *ir.Program) bool {
	return has(p, ir.Local, ir.Group, ir.LocalIndex, ir.GroupLen, ir.Barrier, ir.Clear)
}

// touches reports whether p may make a Load or a Store in r. An atomic is both.
func touches(p *ir.Program, r *ir.Region, op ir.Op) bool {
	return r != nil && ir.Contains(p.Body, func(in *ir.Instr) bool { return in.Region == r && (in.Op == op || in.Op == ir.Atomic) })
}

// Program returns the kernel's IR, with all its checks. It must not be changed.
func (k *Kernel) Program() *ir.Program { return k.program }

// unrolled returns the program with its small local arrays in variables.
func unrolled(p *ir.Program) *ir.Program { return opt.Unwatched(opt.Unroll(p)) }

// Site returns the check whose number a fault of the kernel carries.
func (k *Kernel) Site(number int64) (*ir.Site, error) {
	if number < 0 || number >= int64(len(k.program.Sites)) {
		return nil, fmt.Errorf("kernel %s reported fault %d, which it does not have", k.Name, number)
	}
	return k.program.Sites[number], nil
}
