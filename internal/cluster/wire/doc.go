// Package wire holds the generated messages and stubs of the services that give
// callers a node's devices. They are internal so that no gRPC type is public.
package wire
