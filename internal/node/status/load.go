package status

import (
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"

	"github.com/granary/granary/internal/base/meter"
)

// A Warning is something that is not yet a failure, and that an operator should look at.
type Warning struct {
	// Kind is one of a few words, and Subject tells those of a kind apart.
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy"`
}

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

// latency sums users' kinds. Granary's own have calls that wait on purpose.
func (r *Reporter) latency() []uint64 {
	sum := make([]uint64, len(meter.Bounds)+1)
	for _, kind := range r.Host.KindStats() {
		if kind.Builtin {
			continue
		}
		for _, reading := range kind.Methods {
			for i, n := range reading.Buckets {
				sum[i] += n
			}
		}
	}
	return sum
}
