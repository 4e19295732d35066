package ringloop

import "github.com/granary/granary/internal/ring/layout"

// words is a key, a state, a slot or a record. Only so many exist as that has.
type words [2 * layout.MaxStateBytes / 8]uint64

// minusOne subtracts 1 when it is added.
const minusOne = ^uint32(0)

// nth returns element i of an array that has its start in some memory, and elements of a size.
func nth[T any](memory *byte, start uint64, i uint32, size int) *T {
	return at[T](memory, start+uint64(i)*uint64(size))
}

func copyWords[To, From any](to *To, from *From, n int) {
	for i := range n {
		*at[uint64](to, 8*i) = *at[uint64](from, 8*i)
	}
}

func clearWords(w *words, n int) {
	for i := range n {
		w[i] = 0
	}
}

// keyOf returns the key that follows a slot or a record.
func keyOf[T layout.Slot | layout.Record](p *T) *words { return at[words](p, layout.Header) }

func payloadOf(r *layout.Record) *byte { return at[byte](r, sizes.PayloadAt) }

func recordOf(n *layout.Node) *layout.Record { return at[layout.Record](n, layout.Header) }

// ringNumber returns a constant if there is one ring.
func ringNumber[T uint8 | uint32](ring T) uint32 { return uint32(ring) * min(sizes.Rings-1, 1) }
