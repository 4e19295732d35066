package ring

import (
	"sync/atomic"
	"time"
)

// Steps are the sums of the time that a device's rings have spent on each step of their rounds.
// The steps of different rounds overlap. Handlers has the launches for queued messages too.
type Steps struct{ Upload, Grouping, Handlers, Download time.Duration }

type steps struct{ upload, grouping, handlers, download stopwatch }

type stopwatch struct{ sum atomic.Int64 }

func (s *stopwatch) since(start time.Time) { s.sum.Add(int64(time.Since(start))) }
func (s *stopwatch) read() time.Duration   { return time.Duration(s.sum.Load()) }

// Steps returns those of the site.
func (l *Handle) Steps() Steps {
	s := &l.site.device.steps
	return Steps{s.upload.read(), s.grouping.read(), s.handlers.read(), s.download.read()}
}
