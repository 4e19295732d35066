package layout

import (
	"encoding/binary"
	"strconv"
	"unsafe"
)

const (
	// KeyWords is the size of the Key that a handler sees. A string is its length
	// in one byte, its bytes, and zeros. A number is NumberTag and the number.
	KeyWords = (MaxKeyLen + 1) / 8
	// NumberTag is a first word that no string has: empty, with a byte.
	NumberTag = 0x100

	mixer = 0x9e6c63d0676a9a99
)

// Mix adds a word to a hash.
func Mix(h, word uint64) uint64 {
	h ^= word
	h = (h ^ h>>32) * mixer
	h = (h ^ h>>32) * mixer
	return h ^ h>>32
}

// Scale maps a hash to [0, n) by its high bits.
func Scale(hash, n uint32) uint32 { return uint32(uint64(hash) * uint64(n) >> 32) }

// Used cuts the words of a key down to those that tell it from others.
func (r *Ring) Used(key []uint64) []uint64 {
	if r.MaxKeyLen == 0 {
		return key[:1]
	}
	return key[:uint8(key[0])/8+1]
}

// Hash chooses a key's lane by its high half, and its slot by the low.
func (r *Ring) Hash(seed uint64, key []uint64) uint64 {
	for _, word := range r.Used(key) {
		seed = Mix(seed, word)
	}
	return seed
}

// Point is the hash that chooses a key's shard. It is the same in every process, and
// is part of the stored format.
func (r *Ring) Point(key []uint64) uint32 { return uint32(r.Hash(0, key) >> 32) }

// Packed returns a key as batches have it: 8 bytes, or a string after its length.
func (r *Ring) Packed(key []uint64) []byte {
	if r.MaxKeyLen == 0 {
		return Bytes(key[:1])
	}
	return Bytes(key)[:1+int(uint8(key[0]))]
}

// Cut takes the first of some packed keys.
func (r *Ring) Cut(keys []byte) (first, rest []byte) {
	size := 8
	if r.MaxKeyLen > 0 {
		size = 1 + int(keys[0])
	}
	return keys[:size:size], keys[size:]
}

// CountKeys counts some packed keys, and reports whether all are whole and are the ring's.
func (r *Ring) CountKeys(keys []byte) (n int, fit bool) {
	if r.MaxKeyLen == 0 {
		return len(keys) / 8, len(keys)%8 == 0
	}
	for ; len(keys) > 0; n++ {
		size := int(keys[0])
		if size > r.MaxKeyLen || size >= len(keys) {
			return n, false
		}
		keys = keys[1+size:]
	}
	return n, true
}

// PointOf is Point for a packed key.
func (r *Ring) PointOf(packed []byte) uint32 {
	var hash uint64
	for ; len(packed) >= 8; packed = packed[8:] {
		hash = Mix(hash, binary.LittleEndian.Uint64(packed))
	}
	if len(packed) > 0 {
		var last [8]byte
		copy(last[:], packed)
		hash = Mix(hash, binary.LittleEndian.Uint64(last[:]))
	}
	return uint32(hash >> 32)
}

// Spell returns a packed key as errors show it.
func (r *Ring) Spell(packed []byte) string {
	if r.MaxKeyLen == 0 {
		return strconv.FormatUint(binary.LittleEndian.Uint64(packed), 10)
	}
	return string(packed[1:])
}

// KeyOf returns the words of the key in a slot or a record.
func (r *Ring) KeyOf(memory []byte) []uint64 { return Words(memory[Header:r.StateAt()]) }

// FirstWord is the first word of a handler's Key that the ring stores.
func (r *Ring) FirstWord() int {
	if r.MaxKeyLen == 0 {
		return 1
	}
	return 0
}

// Fits reports whether a handler's Key, by its first word, is one of the ring's.
func (r *Ring) Fits(first uint64) bool {
	if r.MaxKeyLen == 0 {
		return first == NumberTag
	}
	return first != NumberTag && int(uint8(first)) <= r.MaxKeyLen
}

// PutString stores a string that fits in the words of a key.
func PutString(key []uint64, s string) {
	clear(key)
	bytes := Bytes(key)
	bytes[0] = byte(len(s))
	copy(bytes[1:], s)
}

// String returns the string in the words of a key.
func String(key []uint64) string { return string(Bytes(key)[1:][:uint8(key[0])]) }

// Bytes returns the memory of some words.
func Bytes(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}

// Words returns memory, which is aligned, as words.
func Words(memory []byte) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/8)
}

// At returns the T at an offset in memory.
func At[T any, Offset int | uint64](memory []byte, offset Offset) *T {
	return (*T)(unsafe.Pointer(&memory[offset:][:SizeOf[T]()][0]))
}

// BytesOf returns the memory of a value.
func BytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), SizeOf[T]()) }

// SizeOf returns the size of T in bytes.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*(*T)(nil))) }
