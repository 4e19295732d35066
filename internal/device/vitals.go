package device

import (
	"context"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/meter"
	"github.com/granary/granary/internal/base/spans"
	"github.com/granary/granary/internal/device/vitals"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
)

type vitalsHolder = vitals.Holder

func (d *Device) unfreed() []memory.Origin {
	return (*memory.Pool)(d.status.Load().current.pool.For(nil)).Unfreed()
}

// dispatch is route, in a span if the caller is in one.
func (d *Device) dispatch(ctx context.Context, r *run) error {
	if !spans.Within(ctx) {
		return d.route(ctx, r)
	}
	call := r.message.Call()
	ctx, span := spans.Start(ctx, spans.Internal, "kernel "+call.Name)
	span.Text("kernel", call.Name).Text("device", d.info.ID).Number("work_items", int64(r.items()))
	err := d.route(ctx, r)
	span.End(err)
	return err
}

func (r *run) items() int {
	size := r.message.Call().Size
	return size[0] * size[1] * size[2]
}

// measure counts a launch that has ended.
func (d *Device) measure(r *run, m *module, s meter.Sample, failed bool) {
	m.meter.Count(failed)
	args := r.message.Call().Args
	if s.Taken() {
		if took := m.meter.End(s); !failed {
			m.compare(r.items(), args, took)
		}
	}
	if failed || d.info.Features.Has(gpu.HostMemory) {
		return
	}
	for i, arg := range args {
		if arg.Block == nil && arg.Len > 0 {
			read, written := m.program.Access(i)
			if read || written { // the kernel may leave any part of it as it was
				vitals.Of(d).Traffic.Add(pool.In, arg.Bytes)
			}
			if written {
				vitals.Of(d).Traffic.Add(pool.Out, arg.Bytes)
			}
		}
	}
}

// compare holds a launch's time against the module's history. That is not the
// name's, which other code and other types may share.
func (m *module) compare(items int, args []pool.Region, took time.Duration) {
	bytes := 0
	for _, arg := range args {
		bytes += arg.Bytes
	}
	if verdict, judged := m.pace.Note(time.Now(), items, bytes, took); judged && verdict.Slow() {
		m.meter.Slow.Store(new(verdict))
	}
}
