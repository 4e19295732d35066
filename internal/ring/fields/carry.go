package fields

import (
	"errors"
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

// A mismatch is a field that one layout has, and that the next lacks or has with another type.
type mismatch struct{ path, from, to string }

func (m mismatch) what() string {
	if m.path == "" {
		return "it"
	}
	return "field " + strings.TrimPrefix(m.path, ".")
}

func (m mismatch) Error() string {
	if m.to == "" {
		return m.what() + " is gone"
	}
	return fmt.Sprintf("%s was %s and is now %s", m.what(), m.from, m.to)
}

// Difference says how a caller's spelling differs from a ring's, by a field if it can.
func Difference(ring, given string) string {
	_, err := CarryOver(ring, given)
	if m, ok := errors.AsType[mismatch](err); ok && m.to == "" {
		return fmt.Sprintf("the ring has %s, which yours lacks", m.what())
	} else if ok {
		return fmt.Sprintf("%s is %s in the ring and %s in yours", m.what(), m.from, m.to)
	}
	_, err = CarryOver(given, ring)
	if m, ok := errors.AsType[mismatch](err); ok {
		return fmt.Sprintf("yours has %s, which the ring lacks", m.what())
	}
	return fmt.Sprintf("the ring has %s and yours is %s", ring, given)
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
	return mismatch{path, Spell(old), Spell(next)}
}

func (c *Carry) addFields(path string, old, next []member, from, to int) error {
	for _, m := range old {
		if m.Name() == "_" {
			continue
		}
		i := slices.IndexFunc(next, func(n member) bool { return n.Name() == m.Name() })
		if i < 0 {
			return mismatch{path + "." + m.Name(), Spell(m.Type()), ""}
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

// Back copies the fields the other way.
func (c Carry) Back(to, from []byte) {
	for _, m := range c {
		copy(from[m.from:][:m.size], to[m.to:])
	}
}
