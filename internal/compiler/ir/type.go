package ir

import "math"

// Type is the type of a value. There are only scalars: structs, arrays, slices
// and pointers are taken apart on the way in.
type Type uint8

// The types. Go's int and uint are I64 and U64.
const (
	Void Type = iota
	Bool
	I8
	I16
	I32
	I64
	U8
	U16
	U32
	U64
	F32
	F64
	// Ref says which Region a pointer or slice points into. It is a tag, not
	// an address, and 0 is nil.
	Ref
)

func (t Type) String() string {
	return [...]string{"void", "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "ref"}[t]
}

// Size is the type's size in bytes, and its alignment.
func (t Type) Size() int64 { return [...]int64{0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8}[t] }

// Width is the type's size in bits.
func (t Type) Width() uint64 { return uint64(t.Size()) * 8 }

// IsInt reports whether t is a signed or unsigned integer.
func (t Type) IsInt() bool { return I8 <= t && t <= U64 }

// IsSigned reports whether t is a signed integer.
func (t Type) IsSigned() bool { return I8 <= t && t <= I64 }

// IsFloat reports whether t is F32 or F64.
func (t Type) IsFloat() bool { return t == F32 || t == F64 }

// Unsigned returns the unsigned integer of t's size.
func (t Type) Unsigned() Type {
	return [...]Type{1: U8, 2: U16, 4: U32, 8: U64}[t.Size()]
}

// Wrap brings bits into the form in which a value of type t is held: signed
// integers are sign-extended, and all else is zero-extended.
func (t Type) Wrap(bits uint64) uint64 {
	spare := 64 - t.Width()
	switch {
	case t == Bool:
		return min(bits&0xff, 1)
	case t.IsSigned():
		return uint64(int64(bits<<spare) >> spare)
	}
	return bits << spare >> spare
}

// Limits returns the least and the greatest value of an integer type.
func (t Type) Limits() (least, greatest uint64) {
	if t.IsSigned() {
		least = t.Wrap(1 << (t.Width() - 1))
	}
	return least, t.Wrap(^least)
}

// Float returns the number that bits stand for, rounded if it is a large integer.
func (t Type) Float(bits uint64) float64 {
	switch {
	case t == F32:
		return float64(math.Float32frombits(uint32(bits)))
	case t == F64:
		return math.Float64frombits(bits)
	case t.IsSigned():
		return float64(int64(bits))
	}
	return float64(bits)
}

// FloatBits rounds f to a float type.
func (t Type) FloatBits(f float64) uint64 {
	if t == F32 {
		return uint64(math.Float32bits(float32(f)))
	}
	return math.Float64bits(f)
}

// Denormal reports whether bits are a float too small for its full precision, and not zero.
func (t Type) Denormal(bits uint64) bool { return t.flush(bits) != bits }

func (t Type) flush(bits uint64) uint64 {
	if t.IsFloat() && bits&t.FloatBits(math.Inf(1)) == 0 {
		return bits & (1 << (t.Width() - 1))
	}
	return bits
}

// Read returns the value of type t at the start of memory. All devices are
// little-endian.
func (t Type) Read(memory []byte) uint64 {
	var bits uint64
	for i, b := range memory[:t.Size()] {
		bits |= uint64(b) << (8 * i)
	}
	return t.Wrap(bits)
}

// Write puts a value of type t at the start of memory.
func (t Type) Write(memory []byte, bits uint64) {
	for i := range memory[:t.Size()] {
		memory[i] = byte(bits >> (8 * i))
	}
}
