package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/launch/program"
)

// Explain describes the plan for a person: the steps in order, with those that may
// run at once under one number, what each reads and writes, and when arrays have memory.
func (p *Pipeline) Explain() string {
	var out strings.Builder
	fmt.Fprintf(&out, "pipeline %s: arrays take at most %d bytes\n", p.name, p.fused.peak())
	p.fused.explain(&out, "")
	return out.String()
}

func (p plan) peak() (most int) {
	held := 0
	for _, w := range p {
		for _, s := range w.born {
			held += s.region.Bytes
		}
		within := 0
		for _, st := range w.steps {
			widest := 0
			for _, inner := range st.plans {
				widest = max(widest, inner.peak())
			}
			within += widest
		}
		most = max(most, held+within)
		for _, s := range w.dead {
			held -= s.region.Bytes
		}
	}
	return most
}

func (p plan) explain(out *strings.Builder, indent string) {
	for i, w := range p {
		for _, s := range w.born {
			zeroed := ""
			if slices.Contains(w.zeroed, s) {
				zeroed = ", zeroed"
			}
			fmt.Fprintf(out, "%s   new %s: %d bytes%s\n", indent, s.name, s.region.Bytes, zeroed)
		}
		for _, st := range w.steps {
			fmt.Fprintf(out, "%s%d. %s: %s\n", indent, i+1, st.name, st.describe())
			for side, inner := range st.plans {
				if side == 1 && len(inner) > 0 {
					fmt.Fprintf(out, "%s   otherwise\n", indent)
				}
				inner.explain(out, indent+"    ")
			}
		}
		for _, s := range w.dead {
			fmt.Fprintf(out, "%s   free %s\n", indent, s.name)
		}
	}
}

func (st *step) describe() string {
	switch st.form {
	case branch:
		return "if " + st.accesses[0].store.name
	case until:
		return fmt.Sprintf("until %s, at most %d rounds", st.accesses[0].store.name, st.rounds)
	case repeat:
		return fmt.Sprintf("%d rounds", st.rounds)
	}
	text := st.call.Name
	if f, _ := st.call.Kernel.(*program.Fusion); f != nil && len(f.Calls) > 1 {
		text = "fused " + text
	}
	return text + st.list("reads", func(a access) bool { return a.read }) + st.list("writes", func(a access) bool { return a.written })
}

func (st *step) list(verb string, does func(access) bool) string {
	var names []string
	for _, a := range st.accesses {
		if does(a) && !slices.Contains(names, a.store.name) {
			names = append(names, a.store.name)
		}
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf("; %s %s", verb, strings.Join(names, ", "))
}
