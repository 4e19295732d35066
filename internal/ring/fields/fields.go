// Package fields describes the plain values of rings by their fields, whatever their
// types are called. A spelling, such as {N int64;Last [2]float32;}, is part of the stored format.
package fields

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/granary/granary/internal/compiler/source"
)

// Spell returns the spelling of a handler's type.
func Spell(t types.Type) string {
	switch t := t.Underlying().(type) {
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), Spell(t.Elem()))
	case *types.Struct:
		text := "{"
		for f := range t.Fields() {
			text += f.Name() + " " + Spell(f.Type()) + ";"
		}
		return text + "}"
	default:
		return types.Typ[t.(*types.Basic).Kind()].Name()
	}
}

// SpellType is Spell for a type of this program. One that no handler can have is spelt as none of theirs is.
func SpellType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), SpellType(t.Elem()))
	case reflect.Struct:
		text := "{"
		for f := range t.Fields() {
			text += f.Name + " " + SpellType(f.Type) + ";"
		}
		return text + "}"
	default:
		return t.Kind().String()
	}
}

// A Layout is a spelling that has been read.
type Layout struct{ types.Type }

// Parse undoes Spell.
func Parse(spelt string) (Layout, error) {
	value, err := types.Eval(token.NewFileSet(), nil, token.NoPos, strings.ReplaceAll(spelt, "{", "struct{"))
	if err != nil || !value.IsType() {
		return Layout{}, fmt.Errorf("%.100q is not the spelling of a type", spelt)
	}
	return Layout{value.Type}, nil
}

func sizeOf(t types.Type) int { return int(source.Sizes.Sizeof(t)) }

// A member is a struct's field, with its offset.
type member struct {
	*types.Var
	at int
}

func membersOf(t *types.Struct) (all []member) {
	for i, at := range source.Sizes.Offsetsof(slices.Collect(t.Fields())) {
		all = append(all, member{t.Field(i), int(at)})
	}
	return all
}
