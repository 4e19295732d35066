package rings

import (
	"fmt"
	"reflect"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/ringkernel"
)

// A Migration turns one layout of a state into another. The zero Migration is none.
type Migration struct {
	migration sharded.Migration
	to        string
}

// Migrate returns the migration that calls f for each actor. Old has the fields, by
// name and type, that the ring's state has had, and New is the new handler's state.
//
// f is ordinary Go. It runs in the process that opens the ring, on one actor at a
// time, while the ring is paused. If it panics or the process dies, the ring is as
// before. It is not called if the ring is new, or has been migrated already.
func Migrate[Old, New any](f func(Old) New) Migration {
	return Migration{to: spell(reflect.TypeFor[New]()), migration: sharded.Migration{
		From: spell(reflect.TypeFor[Old]()),
		Apply: func(from, to []byte) {
			var old Old
			copy(layout.BytesOf(&old), from)
			next := f(old)
			copy(to, layout.BytesOf(&next))
		},
	}}
}

func (m Migration) check(s *ring.Spec) error {
	if state, _, _ := s.Layouts(); m.migration.Apply != nil && m.to != state {
		return fmt.Errorf("%w: the migration gives %s, and %s takes %s; return the handler's state", ringkernel.ErrOptions, m.to, s.Code.Name, state)
	}
	return nil
}

// spell is as ring.Spec.Layouts. A type that no state can have is spelt as none is.
func spell(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), spell(t.Elem()))
	case reflect.Struct:
		text := "{"
		for f := range t.Fields() {
			text += f.Name + " " + spell(f.Type) + ";"
		}
		return text + "}"
	default:
		return t.Kind().String()
	}
}
