package fields

import (
	"encoding/binary"
	"go/types"
	"slices"
)

// A Normal rewrites values so that those that mean the same have the same bytes: it
// zeroes their padding, and makes all NaNs alike. Hashes are taken of the result.
type Normal struct {
	size             int
	padding          [][2]int
	float32, float64 []int
}

// Normal returns the layout's.
func (l Layout) Normal() *Normal {
	n, end := &Normal{size: sizeOf(l.Type)}, 0
	reach := func(at int) {
		if at > end {
			n.padding = append(n.padding, [2]int{end, at})
		}
	}
	var walk func(t types.Type, at int)
	walk = func(t types.Type, at int) {
		switch t := t.Underlying().(type) {
		case *types.Array:
			for i, size := 0, sizeOf(t.Elem()); size > 0 && i < int(t.Len()); i++ {
				walk(t.Elem(), at+i*size)
			}
		case *types.Struct:
			for _, m := range membersOf(t) {
				if m.Name() != "_" {
					walk(m.Type(), at+m.at)
				}
			}
		case *types.Basic:
			reach(at)
			if end = at + sizeOf(t); t.Kind() == types.Float32 {
				n.float32 = append(n.float32, at)
			} else if t.Kind() == types.Float64 {
				n.float64 = append(n.float64, at)
			}
		}
	}
	walk(l.Type, 0)
	reach(n.size)
	return n
}

// PaddingOnly returns the Normal that leaves NaNs alone, and so changes nothing that a handler can see.
func (n *Normal) PaddingOnly() *Normal { return &Normal{size: n.size, padding: n.padding} }

// Size is that of one value.
func (n *Normal) Size() int { return n.size }

// Append appends the normal form of some whole values.
func (n *Normal) Append(to, values []byte) []byte {
	to = append(to, values...)
	if len(n.padding)+len(n.float32)+len(n.float64) == 0 {
		return to
	}
	for value := range slices.Chunk(to[len(to)-len(values):], n.size) {
		for _, p := range n.padding {
			clear(value[p[0]:p[1]])
		}
		for _, at := range n.float32 {
			if binary.LittleEndian.Uint32(value[at:])<<1 > 0xff<<24 {
				binary.LittleEndian.PutUint32(value[at:], 1<<32-1)
			}
		}
		for _, at := range n.float64 {
			if binary.LittleEndian.Uint64(value[at:])<<1 > 0x7ff<<53 {
				binary.LittleEndian.PutUint64(value[at:], 1<<64-1)
			}
		}
	}
	return to
}
