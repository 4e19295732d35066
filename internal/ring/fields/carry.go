package fields

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// A Carry copies each field of a value to its place in another layout.
type Carry []move

type move struct{ from, to, size int }

// CarryOver returns the way from one spelling to another that has all its fields, in any
// order, and perhaps more. Otherwise the error names the first field that would be lost.
func CarryOver(from, to string) (Carry, error) {
	old, err := Parse(from)
	if err != nil {
		return nil, err
	}
	next, err := Parse(to)
	if err != nil {
		return nil, err
	}
	var c Carry
	err = c.add("", old.Type, next.Type, 0, 0)
	return c, err
}

// Difference says how one spelling differs from another, by a field if it can.
func Difference(from, to string) string {
	if _, err := CarryOver(from, to); err != nil {
		return err.Error()
	} else if _, err := CarryOver(to, from); err != nil {
		return strings.Replace(err.Error(), " is gone", " is new", 1)
	}
	return fmt.Sprintf("the fields were in the order %s and are now %s", from, to)
}

func (c *Carry) add(path string, old, next types.Type, from, to int) error {
	if Spell(old) == Spell(next) {
		*c = append(*c, move{from, to, sizeOf(old)})
		return nil
	}
	switch old := old.Underlying().(type) {
	case *types.Array:
		if next, ok := next.Underlying().(*types.Array); ok && next.Len() == old.Len() {
			var each Carry
			err := each.add(path+"[]", old.Elem(), next.Elem(), 0, 0)
			for i := 0; sizeOf(old.Elem()) > 0 && i < int(old.Len()); i++ {
				for _, m := range each {
					*c = append(*c, move{from + i*sizeOf(old.Elem()) + m.from, to + i*sizeOf(next.Elem()) + m.to, m.size})
				}
			}
			return err
		}
	case *types.Struct:
		if next, ok := next.Underlying().(*types.Struct); ok {
			return c.addFields(path, membersOf(old), membersOf(next), from, to)
		}
	}
	what := "it"
	if path != "" {
		what = "field " + strings.TrimPrefix(path, ".")
	}
	return fmt.Errorf("%s was %s and is now %s", what, Spell(old), Spell(next))
}

func (c *Carry) addFields(path string, old, next []member, from, to int) error {
	for _, m := range old {
		if m.Name() == "_" {
			continue
		}
		i := slices.IndexFunc(next, func(n member) bool { return n.Name() == m.Name() })
		if i < 0 {
			return fmt.Errorf("field %s is gone", strings.TrimPrefix(path+"."+m.Name(), "."))
		}
		if err := c.add(path+"."+m.Name(), m.Type(), next[i].Type(), from+m.at, to+next[i].at); err != nil {
			return err
		}
	}
	return nil
}

// Apply copies the fields to a value that is zero.
func (c Carry) Apply(from, to []byte) {
	for _, m := range c {
		copy(to[m.to:][:m.size], from[m.from:])
	}
}
