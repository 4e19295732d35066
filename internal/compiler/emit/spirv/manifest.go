package spirv

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

const (
	// Entry is the name of a module's entry.
	Entry = "main"
	// noteBytes keeps a note far inside the limit on an instruction's length.
	noteBytes = 32 << 10
)

// A Switch is the number of a specialisation constant, which is false unless the host sets it.
type Switch uint32

const (
	// Serial does what abi.SerialMacro does in C.
	Serial Switch = iota
	// Mend rounds quotients and square roots correctly on a device that does not.
	Mend
	// Spread hides from the driver that work-items read one address. lavapipe makes such a load
	// even when none of them reaches it, as behind a failed check. It also hides what MaxDepth needs hidden.
	Spread
)

// A Manifest is what the host must know of a module. It stands in the module as JSON, in
// OpSourceExtension instructions, which drivers pass over.
type Manifest struct {
	// Threads is the size of each work-group. A launch may use fewer of them, in any shape.
	Threads int
	// Depth is how deeply its branches nest, or its loops.
	Depth int
	// Shared is a group's memory in bytes.
	Shared int `json:",omitempty"`
	// Tables belong at abi.Root.Tables. As constants of the module, some drivers would copy them for each work-item.
	Tables []byte `json:",omitempty"`
}

func (m Manifest) notes() (s section) {
	text, _ := json.Marshal(m) // numbers and bytes cannot fail
	for part := range slices.Chunk(text, noteBytes) {
		s.add(opSourceExtension, literal(string(part))...)
	}
	return s
}

// Promises are what a device can be told to do with floats of one width.
type Promises struct {
	// Specials are infinities, NaN and the sign of zero.
	Denormals, Specials, RoundEven bool
}

// Open reads a module of this package. It returns its words with all the
// promises demanded, which are for float32 and float64.
func Open(text string, promises [2]Promises) (words []uint32, m Manifest, err error) {
	in := make([]word, len(text)/4)
	if _, err := binary.Decode([]byte(text), binary.LittleEndian, in); err != nil || len(in) < headerWords || in[0] != magic {
		return nil, m, errors.New("it is not SPIR-V")
	}
	var capabilities, modes section
	var notes strings.Builder
	main, modesAt, widths := word(0), 0, []word{32}
	for at, n := headerWords, 0; at < len(in); at += n {
		if n = int(in[at] >> 16); n == 0 || at+n > len(in) {
			return nil, m, errors.New("its SPIR-V is cut short")
		}
		switch op := opcode(in[at]); {
		case op == opCapability && in[at+1] == canFloat64:
			widths = append(widths, 64)
		case op == opExecutionMode:
			main, modesAt = in[at+1], at
		case op == opSourceExtension:
			notes.WriteString(strings.TrimRight(text[4*(at+1):4*(at+n)], "\x00"))
		}
	}
	if err := json.Unmarshal([]byte(notes.String()), &m); err != nil || modesAt == 0 {
		return nil, m, errors.New("its SPIR-V was not written by Granary")
	}
	for i, width := range widths {
		demand := func(promised bool, capability, mode word) {
			if promised {
				capabilities.add(opCapability, capability)
				modes.add(opExecutionMode, main, mode, width)
			}
		}
		demand(promises[i].Denormals, canKeepDenormals, modeKeepDenormals)
		demand(promises[i].Specials, canKeepSpecials, modeKeepSpecials)
		demand(promises[i].RoundEven, canRoundEven, modeRoundEven)
	}
	return slices.Concat(in[:headerWords], capabilities, in[headerWords:modesAt], modes, in[modesAt:]), m, nil
}
