// Package soak runs three node processes on loopback under a mixed, checked load,
// and fails unless their memory, goroutines, file handles and store level off.
// "make soak" runs it, for ten minutes. It needs Linux and a C compiler.
package soak
