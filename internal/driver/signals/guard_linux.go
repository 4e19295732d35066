//go:build amd64 || arm64

package signals

import (
	"syscall"
	"unsafe"
)

func sigaction(signal int, set, old *action) bool {
	const maskBytes = 8
	_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), maskBytes, 0, 0)
	return errno == 0
}

func read(signal int) (a action, ok bool) {
	ok = sigaction(signal, nil, &a)
	return a, ok
}

func write(signal int, a action) { sigaction(signal, &a, nil) }
