// Package vitals is what a device shows to its node's monitoring, beyond its
// public Stats.
package vitals

import (
	"sync/atomic"

	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/memory"
)

// A Device is the counts of one device, over all its generations.
type Device struct {
	Kernels meter.Table[Kernel]
	Traffic pool.Traffic
	Rings   ring.Totals
	// Failure is the driver's latest, or nil.
	Failure atomic.Pointer[error]
	// Unfreed is memory.Pool.Unfreed, and does not wait for a restart.
	Unfreed func() []memory.Origin
}

// A Kernel is the launches of the kernels of one name.
type Kernel struct {
	meter.Meter
	// Slow is the latest verdict that found one of them slow, or nil.
	Slow atomic.Pointer[meter.Verdict]
}

// Launches returns the number that have ended.
func (d *Device) Launches() (n int64) {
	for _, k := range d.Kernels.All() {
		launches, _ := k.Counts()
		n += int64(launches)
	}
	return n
}

// A Holder holds a Device. It has no exported field or method, so a public type
// that embeds it shows nothing of it.
type Holder struct{ device Device }

func (f *Holder) vitals() *Device { return &f.device }

// Of returns the vitals of an *actors.Device.
func Of(device interface{ vitals() *Device }) *Device { return device.vitals() }
