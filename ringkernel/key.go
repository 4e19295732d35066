package ringkernel

import (
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
)

// MaxKeyLen is the most bytes that a string key may have in any ring.
const MaxKeyLen = layout.MaxKeyLen

// KeyType is what the host uses as a ring's keys.
type KeyType interface{ string | uint64 }

// A Key is a string or a uint64 as a handler sees it. Keys can be compared, and
// kept in states and messages, where each takes 256 bytes. The zero Key is the
// empty string.
type Key struct{ words [layout.KeyWords]uint64 }

// Uint64Key returns n as a key.
func Uint64Key(n uint64) Key { return Key{[layout.KeyWords]uint64{layout.NumberTag, n}} }

// BytesKey returns the string of those bytes as a key. It panics if there are more
// than MaxKeyLen.
func BytesKey(b []byte) (k Key) {
	if len(b) > MaxKeyLen {
		panic("a key has at most 255 bytes")
	}
	layout.PutString(k.words[:], string(b))
	return k
}

// Uint64 returns the number, and panics if the key is a string.
func (k Key) Uint64() uint64 {
	if k.words[0] != layout.NumberTag {
		panic("the key is a string, not a uint64")
	}
	return k.words[1]
}

// Len returns the length of the string, or 0 for a number.
func (k Key) Len() int { return int(uint8(k.words[0])) }

// Byte returns a byte of the string, and panics if i is out of range.
func (k Key) Byte(i int) byte {
	if i < 0 || i >= k.Len() {
		panic("the key has no such byte")
	}
	return layout.Bytes(k.words[:])[1+i]
}

// String returns the string, or the number in decimal. It is for the host alone.
func (k Key) String() string { return (*ring.Key)(&k.words).String() }
