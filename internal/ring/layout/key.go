package layout

import "unsafe"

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

// Shard is the same for a key on every device and in every process.
func (r *Ring) Shard(key []uint64, shards uint32) uint32 {
	return Scale(uint32(r.Hash(0, key)>>32), shards)
}

// KeyOf returns the words of the key in a slot or a record.
func (r *Ring) KeyOf(memory []byte) []uint64 { return Words(memory[Header:r.StateAt()]) }

// ShardOfSlot is Shard for the key in a slot.
func (r *Ring) ShardOfSlot(slot []byte, shards uint32) uint32 { return r.Shard(r.KeyOf(slot), shards) }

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
