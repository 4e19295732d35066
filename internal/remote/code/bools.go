package code

import (
	"go/types"
	"slices"

	"github.com/granary/granary/internal/compiler/source"
)

// A boolRepair makes each bool 0 or 1, in whole values of one type. Compiled code reads
// any other byte as true, but Go's own assumes that there is none.
type boolRepair func(values []byte)

// boolRepairOf returns nil for a type that holds no bool.
func boolRepairOf(t types.Type) boolRepair {
	switch t := t.Underlying().(type) {
	case *types.Basic:
		if t.Kind() == types.Bool {
			return repairBools
		}
	case *types.Array:
		if t.Len() > 0 {
			return boolRepairOf(t.Elem())
		}
	case *types.Struct:
		return structRepair(t)
	}
	return nil
}

func repairBools(values []byte) {
	for i, b := range values {
		if b > 1 {
			values[i] = 1
		}
	}
}

func structRepair(t *types.Struct) boolRepair {
	type part struct {
		offset, size int64
		repair       boolRepair
	}
	var parts []part
	for i, offset := range source.Sizes.Offsetsof(slices.Collect(t.Fields())) {
		field := t.Field(i).Type()
		if repair := boolRepairOf(field); repair != nil {
			parts = append(parts, part{offset, source.Sizes.Sizeof(field), repair})
		}
	}
	if parts == nil {
		return nil
	}
	size := int(source.Sizes.Sizeof(t))
	return func(values []byte) {
		for value := range slices.Chunk(values, size) {
			for _, p := range parts {
				p.repair(value[p.offset:][:p.size])
			}
		}
	}
}
