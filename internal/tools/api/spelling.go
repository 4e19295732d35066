package main

import (
	"fmt"
	"go/types"
	"iter"
	"slices"
	"strings"
)

// spell writes a type as users see it. It differs from types.TypeString in leaving
// out the names of parameters, and in calling a hidden type by its public alias.
func (l *lister) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name := t.Obj()
		if alias := l.aliases[name]; alias != nil {
			name = alias
		} else if l.isHidden(name) && !slices.Contains(l.reached, name) {
			l.reached = append(l.reached, name)
		}
		text := name.Name()
		if name.Pkg() != nil && name.Pkg().Path() != l.in.Path() {
			text = name.Pkg().Name() + "." + text
		}
		if t.TypeArgs().Len() > 0 {
			text += "[" + joined(t.TypeArgs().Types(), ", ", l.spell) + "]"
		}
		return text
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.spell(t.Elem()))
	case *types.Map:
		return "map[" + l.spell(t.Key()) + "]" + l.spell(t.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.spell(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.Union:
		return joined(t.Terms(), " | ", func(term *types.Term) string {
			if term.Tilde() {
				return "~" + l.spell(term.Type())
			}
			return l.spell(term.Type())
		})
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
		embedded := joined(t.EmbeddedTypes(), "; ", l.spell)
		if t.IsImplicit() {
			return embedded
		}
		methods := joined(t.ExplicitMethods(), "; ", func(m *types.Func) string { return m.Name() + l.signature(m.Signature()) })
		return "interface { " + strings.Trim(embedded+"; "+methods, "; ") + " }"
	default:
		return types.TypeString(t, (*types.Package).Name)
	}
}

func (l *lister) signature(s *types.Signature) string {
	var params []string
	for p := range s.Params().Variables() {
		params = append(params, l.spell(p.Type()))
	}
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	results := joined(s.Results().Variables(), ", ", func(v *types.Var) string { return l.spell(v.Type()) })
	if s.Results().Len() > 1 {
		results = "(" + results + ")"
	}
	return strings.TrimSpace("(" + strings.Join(params, ", ") + ") " + results)
}

func (l *lister) typeParams(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	return "[" + joined(list.TypeParams(), ", ", func(p *types.TypeParam) string { return p.Obj().Name() + " " + l.spell(p.Constraint()) }) + "]"
}

func joined[T any](items iter.Seq[T], separator string, spell func(T) string) string {
	var texts []string
	for item := range items {
		texts = append(texts, spell(item))
	}
	return strings.Join(texts, separator)
}
