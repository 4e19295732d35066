package script

import (
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/kernels"
)

// Through returns m with its steps passing through a Device that wraps the real
// one, so that a test or a benchmark can watch them, or describe another device.
func Through(m kernels.Message, wrap func(Device) Device) kernels.Message { return through{m, wrap} }

type through struct {
	message kernels.Message
	wrap    func(Device) Device
}

func (t through) BindLaunch(l *kernels.Launch) {
	t.message.BindLaunch(l)
	call := (*launch.Sealed)(l).Call()
	inner, several := call.Kernel.(*launch.Script)
	if !several {
		return
	}
	outer := *inner
	outer.Body = func(r *Run) error { return Execute(r.ctx, t.wrap(r.device), inner, r.args) }
	call.Kernel = &outer
}
