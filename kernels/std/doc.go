// Package std has the kernels that most programs need, for every device and every
// number type. Each function returns a message, which a device runs, a grain sends
// or a pipeline holds as a stage:
//
//	err := device.Run(ctx, std.Sort(keys))
//
// A message holds its slices and not their contents, so it may be run many times.
//
// # Arguments
//
// What an operation writes comes first, as with copy, and then what it reads. Sizes
// and other values come last. Any slice may be a buffer, a view or memory.Host.
//
// A single result goes to a slice of one element, so it can stay on the device. An
// operation whose data decides how many results there are takes such a slice for
// their count. The results fill the start of their slices, and the rest is unchanged.
//
// A slice that is written shares no memory with another argument, unless the
// function says that it works in place.
//
// # Results
//
// Every device with the feature gpu.Exact gives the same bits, on any number of
// threads, but for the payloads and signs of NaNs that arithmetic makes. Integers
// wrap. Keys are ordered and grouped as by cmp.Compare: NaN comes before every
// number and equals NaN, and -0 equals +0.
//
// # Errors
//
// Running a message gives kernels.ErrMessage if a slice is not set, lengths do not
// match, arguments overlap, or the results do not fit; nothing is written then. An
// index out of range or an integer division by zero is a *kernels.Fault. Scratch
// memory comes from the device's pool, so memory.ErrOutOfMemory is possible too.
package std
