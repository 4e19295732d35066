package status

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
)

// The kinds of warning.
const (
	MemoryPressure = "memory_pressure"
	Leak           = "leak"
	SlowKernel     = "slow_kernel"
	StreamFails    = "stream"
)

var headlines = map[string]string{
	MemoryPressure: "memory is nearly full", Leak: "something may be leaking", SlowKernel: "a kernel has become slower",
	StreamFails: "a source or a sink does not run",
}

// A Warning is something that is not yet a failure, and that an operator should look at.
type Warning struct {
	// Kind is one of a few words, and Subject tells those of a kind apart.
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy"`
}

// Headline words the warning's kind.
func (w Warning) Headline() string { return cmp.Or(headlines[w.Kind], w.Kind) }

// A Process is what a node's process holds, which other nodes may share.
type Process struct {
	// MemoryBytes is resident memory, or where the system does not tell, what Go holds.
	MemoryBytes int64 `json:"memory_bytes"`
	Goroutines  int   `json:"goroutines"`
}

// ReadProcess describes this process.
func ReadProcess() Process {
	p := Process{Goroutines: runtime.NumGoroutine()}
	var size, resident int64
	if statm, err := os.ReadFile("/proc/self/statm"); err == nil {
		if _, err := fmt.Sscan(string(statm), &size, &resident); err == nil {
			p.MemoryBytes = resident * int64(os.Getpagesize())
			return p
		}
	}
	held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(held)
	p.MemoryBytes = int64(held[0].Value.Uint64() - held[1].Value.Uint64())
	return p
}
