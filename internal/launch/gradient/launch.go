// Package gradient runs the derivatives of one launch, and of a tape of many.
package gradient

import (
	"fmt"
	"slices"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

// A derivation is a launch of a kernel together with its derivative.
type derivation struct {
	kernel *compiler.Kernel
	mode   derive.Mode
	size   [3]int
	args   []pool.Region
	// seeds are weights in reverse mode, and directions in forward mode. results take the derivatives.
	// Either may be nil for a parameter, and the two may be the same memory.
	seeds, results []*pool.Region
}

func newDerivation(k *compiler.Kernel, mode derive.Mode, size [3]int, args []pool.Region) *derivation {
	return &derivation{k, mode, size, slices.Clone(args), make([]*pool.Region, len(args)), make([]*pool.Region, len(args))}
}

// checkOverlap refuses slices that share memory in a way that makes the order of work-items matter.
func checkOverlap(k *compiler.Kernel, args []pool.Region) error {
	for i, a := range k.Params {
		for j, b := range k.Params[:i] {
			if (a.Written || b.Written) && args[i].Overlaps(&args[j]) && (!k.InPlace(i, j) || !args[i].Is(&args[j])) {
				return fmt.Errorf("%w: %s and %s share memory and one is written, so there is no derivative; give each its own", kernels.ErrMessage, b.Name, a.Name)
			}
		}
	}
	return nil
}

// scratch is memory that lasts as long as one derivation.
type scratch struct {
	*script.Run
	regions []pool.Region
}

func (s *scratch) alloc(n, size int) pool.Region {
	s.regions = append(s.regions, s.Alloc(n, size))
	return s.regions[len(s.regions)-1]
}

func (s *scratch) like(r pool.Region) pool.Region { return s.alloc(r.Len, r.Bytes/max(1, r.Len)) }

func (s *scratch) clone(r pool.Region) pool.Region {
	twin := s.like(r)
	s.Copy(twin, r)
	return twin
}

func (s *scratch) zeros(r pool.Region) pool.Region {
	twin := s.like(r)
	s.Fill(twin, nil)
	return twin
}

func (s *scratch) free() {
	for _, r := range slices.Backward(s.regions) {
		s.Free(r)
	}
}

func (d *derivation) plan() (derive.Plan, error) {
	given, wanted := derive.Out, derive.In
	if d.mode == derive.Forward {
		given, wanted = wanted, given
	}
	roles, block := make([]derive.Role, len(d.args)), make([]byte, d.kernel.ArgBytes)
	for i, p := range d.kernel.Params {
		if d.results[i] != nil {
			roles[i] = wanted | derive.Fresh
		}
		if d.seeds[i] != nil {
			roles[i] = roles[i]&^derive.Fresh | given
		}
		if p.Slice {
			ir.I64.Write(block[p.Offset+8:], uint64(d.args[i].Len))
		} else {
			copy(block[p.Offset:], d.args[i].Host)
		}
	}
	plan, err := d.kernel.Plan(d.mode, roles, derive.Launch{Size: d.size, Block: block})
	return plan, program.Refused(err)
}

// run launches the kernel and fills in the results. It says for each parameter whether a derivative flowed through it.
func (d *derivation) run(r *script.Run) (flows []bool) {
	plan, err := d.plan()
	if r.Fail(err); r.Err() != nil {
		return make([]bool, len(d.args))
	}
	s := &scratch{Run: r}
	defer s.free()
	for i, p := range d.kernel.Params {
		if p.Slice && !p.Written && slices.ContainsFunc(d.written(), func(w pool.Region) bool { return w.Overlaps(&d.args[i]) }) {
			d.args[i] = s.clone(d.args[i])
		}
	}
	shadows := d.shadows(s, plan)
	for _, g := range plan.Gatherings {
		for i, mode := range []derive.Mode{derive.Gather, derive.GatherInside} {
			for _, box := range g.Boxes[i] {
				if p := d.pass(s, derive.Spec{Mode: mode, Roles: g.Roles}, shadows); p != nil {
					p.launch(box, derive.Control{}, g.Shifts...)
				}
			}
		}
	}
	if p := d.pass(s, plan.Spec, shadows); p != nil && min(d.size[0], d.size[1], d.size[2]) > 0 {
		p.run()
	}
	for i, p := range d.kernel.Params {
		if !p.Slice && d.results[i] != nil {
			r.Copy(*d.results[i], shadows[len(d.args)].Part(p.Offset, 1, p.Size))
		}
	}
	return plan.Flows
}

func (d *derivation) written() (regions []pool.Region) {
	for i, p := range d.kernel.Params {
		if p.Written {
			regions = append(regions, d.args[i])
		}
	}
	return regions
}

// shadows returns one for each parameter that needs it, and then that of the argument block, with the seeds in them.
func (d *derivation) shadows(s *scratch, plan derive.Plan) []pool.Region {
	shadows, block := make([]pool.Region, len(d.args)+1), len(d.args)
	for i, p := range d.kernel.Params {
		switch seed, result := d.seeds[i], d.results[i]; {
		case !p.Slice && (seed != nil || result != nil):
			if shadows[block].Len == 0 {
				shadows[block] = s.zeros(pool.Region{Len: 1, Bytes: d.kernel.ArgBytes})
			}
			if seed != nil {
				s.Copy(shadows[block].Part(p.Offset, 1, p.Size), *seed)
			}
		case result != nil:
			if shadows[i] = *result; seed == nil && plan.Roles[i]&derive.Fresh == 0 {
				s.Fill(*result, nil)
			} else if seed != nil && !seed.Overlaps(result) {
				s.Copy(*result, *seed)
			}
		case !plan.Flows[i]:
		case seed == nil:
			shadows[i] = s.zeros(d.args[i])
		case !p.Written || plan.Roles[i]&derive.Kept != 0:
			shadows[i] = *seed
		default:
			shadows[i] = s.clone(*seed)
		}
	}
	return shadows
}
