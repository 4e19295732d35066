package wire

// MaxFrees bounds the buffers that one ManageRequest frees.
const MaxFrees = 1 << 16

// MaxBytes is what package transport refuses a message by, before it decodes it.
func (*ManageRequest) MaxBytes() int { return 10*MaxFrees + 1<<10 }

// MaxBytes leaves room beside the slices for the values and the list of arguments.
func (*LaunchRequest) MaxBytes() int { return 2 * MaxInline }
