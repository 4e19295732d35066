package launch

// A Function is an element function whose Go type is F. It is the underlying type
// of kernels.Func and its like, which so hide it.
type Function[F any] struct {
	instance *Instance
	linked   F
	err      error
}

// NewFunction returns a function, or with err one that cannot be used.
func NewFunction[F any](in *Instance, linked F, err error) Function[F] {
	return Function[F]{in, linked, err}
}

// Parts returns what NewFunction was given.
func (f Function[F]) Parts() (in *Instance, linked F, err error) { return f.instance, f.linked, f.err }
