package rings

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/fields"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/sharded/producer"
	"github.com/granary/granary/ringkernel"
)

// A Migration turns one layout of a state into another. The zero Migration is none.
type Migration struct {
	migration producer.Migration
	to        string
	// key is the kind of the keys that it takes, or reflect.Invalid.
	key reflect.Kind
}

// Migrate returns the migration that calls f for each actor. Old has the fields, by
// name and type, that the ring's state has had, and New is the new handler's state.
// A state that only gains fields needs none.
//
// f is ordinary Go. It runs in the process that opens the ring, on one actor at a
// time, while the ring is stopped. If it panics or the process dies, the ring is as
// before. It is not called if the ring is new, or has been migrated already.
func Migrate[Old, New any](f func(Old) New) Migration {
	return migrate(reflect.Invalid, func(_ []byte, old Old) New { return f(old) })
}

// MigrateKeyed is [Migrate] for a function that needs each actor's key.
func MigrateKeyed[K ringkernel.KeyType, Old, New any](f func(K, Old) New) Migration {
	return migrate(reflect.TypeFor[K]().Kind(), func(key []byte, old Old) New { return f(unpack[K](key), old) })
}

func migrate[Old, New any](key reflect.Kind, f func(key []byte, old Old) New) Migration {
	return Migration{to: spell[New](), key: key, migration: producer.Migration{
		From: spell[Old](),
		Apply: func(key, from, to []byte) {
			var old Old
			copy(layout.BytesOf(&old), from)
			next := f(key, old)
			copy(to, layout.BytesOf(&next))
		},
	}}
}

func (m Migration) check(s *ring.Spec) error {
	switch state := s.Form().State; {
	case m.migration.Apply != nil && m.to != state:
		return fmt.Errorf("%w: the migration gives %s, and %s takes %s; return the handler's state", ringkernel.ErrOptions, m.to, s.Code.Name, state)
	case m.key != reflect.Invalid && (m.key == reflect.String) != (s.MaxKeyLen > 0):
		return fmt.Errorf("%w: the migration takes keys of %v, and the ring has the other type", ringkernel.ErrOptions, m.key)
	}
	return nil
}

func spell[T any]() string { return fields.SpellType(reflect.TypeFor[T]()) }

// unpack returns a key that has travelled.
func unpack[K ringkernel.KeyType](packed []byte) (key K) {
	switch p := any(&key).(type) {
	case *uint64:
		*p = binary.LittleEndian.Uint64(packed)
	case *string:
		*p = string(packed[1:])
	}
	return key
}
