// Package pipeline joins kernels into one message.
//
// A [Builder] takes stages, each of which is any kernels.Message. It orders them
// by the slices that they read and write, keeps the [Array]s between them on the
// device, and fuses neighbouring [Map] stages into one kernel. The [Pipeline] that
// it builds runs on any device, as often as you like.
//
// [Stream] feeds stages with more data than the device holds, and a [Batcher]
// turns many callers' requests into one launch.
package pipeline
