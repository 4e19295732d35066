package wire

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// MaxFrees bounds the buffers that one ManageRequest frees.
const MaxFrees = 1 << 16

// MaxBytes is what package transport refuses a message by, before it decodes it.
func (*ManageRequest) MaxBytes() int { return 10*MaxFrees + 1<<10 }

// MaxBytes leaves room beside the slices for the values and the list of arguments.
func (*LaunchRequest) MaxBytes() int { return 2 * MaxInline }

const (
	// MaxParticipants bounds the devices of a step.
	MaxParticipants = 1024
	// MaxStepBytes bounds what one device is told to do in a step.
	MaxStepBytes = 2 << 20
)

// MaxBytes leaves room beside the instructions for the participants.
func (*RepeatRequest) MaxBytes() int { return MaxStepBytes + MaxParticipants<<9 }

// MaxBytes is ample for a secret and two numbers.
func (*LinkRequest) MaxBytes() int { return 1 << 10 }

const (
	// maxRunFields bounds a RunRequest's fields, of which each entry of binary is one.
	maxRunFields = 1 << 16
	// maxOverBytes bounds its field over, each byte of which can decode to eight.
	maxOverBytes = 1 << 10
	overField    = 4
)

// Screen is what package transport refuses a RunRequest by, before it decodes it. Its
// text and bytes decode to their own size, so only its lists need limits.
func (*RunRequest) Screen(encoded []byte) error {
	for fields, over := 1, 0; len(encoded) > 0; fields++ {
		field, _, n := protowire.ConsumeField(encoded)
		if n < 0 {
			return protowire.ParseError(n)
		}
		if field == overField {
			over += n
		}
		switch encoded = encoded[n:]; {
		case over > maxOverBytes:
			return fmt.Errorf("over has at least %d bytes and the limit is %d; give one to three sizes", over, maxOverBytes)
		case fields > maxRunFields:
			return fmt.Errorf("the request has more than its limit of %d fields and entries of binary; give one entry for each parameter", maxRunFields)
		}
	}
	return nil
}
