package abi

import (
	"fmt"
	"strings"
)

// Hints say how best to build and run a kernel in C. They are the first line of its source.
type Hints struct {
	// TryAlone is set if work-items may be faster one at a time, as Launch.Alone asks for.
	TryAlone bool
	// Haste is 1 if the source is too large for any but a C compiler's quick passes, and 2 if even for those.
	Haste int
}

const hintsLine = "/* try alone: %t, haste: %d */\n"

// Line returns the comment that HintsOf reads.
func (h Hints) Line() string { return fmt.Sprintf(hintsLine, h.TryAlone, h.Haste) }

// HintsOf returns the zero Hints for a source that has none.
func HintsOf(source string) (h Hints) {
	if _, err := fmt.Fscanf(strings.NewReader(source), hintsLine, &h.TryAlone, &h.Haste); err != nil {
		return Hints{}
	}
	return h
}
