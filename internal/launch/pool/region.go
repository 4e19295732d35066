package pool

import "unsafe"

// A Region is the elements of a slice argument: Bytes bytes from Offset in
// Block or, if that is nil, those of Host.
type Region struct {
	Block         *Block
	Offset, Bytes int
	Host          []byte
	// Len counts the elements.
	Len int
}

// HostRegion returns the region of a host slice.
func HostRegion[T any](s []T) Region {
	bytes := Bytes(s)
	return Region{Host: bytes, Bytes: len(bytes), Len: len(s)}
}

// Bytes returns the memory of a slice.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*SizeOf[T]())
}

// SizeOf returns the size of T in bytes.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Part returns n elements of that size, from a byte offset on.
func (r Region) Part(offset, n, size int) Region {
	if r.Bytes, r.Len = n*size, n; r.Block != nil {
		r.Offset += offset
	} else if r.Host != nil {
		r.Host = r.Host[offset:][:r.Bytes]
	}
	return r
}

// Overlaps reports whether two regions share a byte.
func (r *Region) Overlaps(other *Region) bool {
	if r.Block != other.Block || r.Bytes == 0 || other.Bytes == 0 {
		return false
	}
	a, b := r.start(), other.start()
	return a < b+uintptr(other.Bytes) && b < a+uintptr(r.Bytes)
}

// Is reports whether two regions that overlap are the same.
func (r *Region) Is(other *Region) bool { return r.start() == other.start() && r.Bytes == other.Bytes }

// Within returns how far a region that is not empty starts into another, and whether it lies in that.
func (r *Region) Within(outer *Region) (offset int, ok bool) {
	offset = int(r.start() - outer.start())
	return offset, r.Overlaps(outer) && offset >= 0 && offset+r.Bytes <= outer.Bytes
}

// Misalignment returns how far a region that is not empty starts past a multiple
// of align, which is at most 64.
func (r *Region) Misalignment(align int) int { return int(r.start() % uintptr(align)) }

func (r *Region) start() uintptr {
	if r.Block != nil {
		return uintptr(r.Offset)
	}
	return uintptr(unsafe.Pointer(unsafe.SliceData(r.Host)))
}

// Typed is a Region of T. A public type embeds it to be an Argument while
// showing users nothing.
type Typed[T any] struct{ r Region }

// Wrap gives a region its type.
func Wrap[T any](r Region) Typed[T] { return Typed[T]{r} }

func (t Typed[T]) region(*T) Region { return t.r }

// An Argument is anything that embeds a Typed.
type Argument[T any] interface{ region(*T) Region }

// RegionOf returns an argument's region.
func RegionOf[T any](a Argument[T]) Region { return a.region(nil) }
