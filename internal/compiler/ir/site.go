package ir

import (
	"fmt"
	"go/token"
)

// FaultKind says which rule a work-item broke.
type FaultKind uint8

// The faults. A and B are the operands that the failed check reports.
const (
	FaultIndex  FaultKind = iota // A is the index and B the length
	FaultSlice                   // A is a slice bound and B its limit
	FaultLength                  // A is an array's length and B that of the slice converted to it
	FaultDivide
	FaultShift // A is the count
	FaultNil
	FaultPanic
	FaultNoRoom // A is the limit
)

// Site is a place in the source where a work-item may fault. Accesses, loops
// and barriers have one too, of which only Pos is set.
type Site struct {
	ID   int
	Kind FaultKind
	Pos  token.Position
	// Text is the indexed expression, or the text of a panic.
	Text string
	// Unsigned is set when operand A is to be read as a uint64.
	Unsigned bool
	// Alone is set on an access to shared memory of which it is known that no other work-item
	// makes one to the same place between the same barriers.
	Alone bool
}

// Describe words the fault, given the operands of its check.
func (s *Site) Describe(a, b int64) string {
	value := fmt.Sprint(a)
	if s.Unsigned {
		value = fmt.Sprint(uint64(a))
	}
	switch s.Kind {
	case FaultIndex:
		return fmt.Sprintf("index %s out of range for %s, length %d", value, s.Text, b)
	case FaultSlice:
		return fmt.Sprintf("slice bound %s out of range for %s, limit %d", value, s.Text, b)
	case FaultLength:
		return fmt.Sprintf("cannot convert %s, length %d, to an array of length %s", s.Text, b, value)
	case FaultDivide:
		return "integer divide by zero"
	case FaultShift:
		return "negative shift amount " + value
	case FaultNil:
		return "nil pointer dereference"
	case FaultNoRoom:
		return "panic: " + NoRoom(a, s.Text)
	default:
		return "panic: " + s.Text
	}
}

// NoRoom words a FaultNoRoom.
func NoRoom(limit int64, what string) string {
	return fmt.Sprintf("no room for more than %d %s; lengthen the array that has them", limit, what)
}
