package pipeline_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// dividing streams 100/x.
var dividing = pipeline.Stream[int32, int32]{Chunk: 1000,
	Stages: func(b *pipeline.Builder, in pipeline.Array[int32]) (pipeline.Array[int32], memory.Slice[int]) {
		out := pipeline.NewArray[int32](b, "out", in.Len())
		b.Stage("divide", pipeline.Map2(out, quotientFunc, pipeline.Const[int32](100), in))
		return out, nil
	},
}

func TestAStreamIsLargerThanTheDevice(t *testing.T) {
	for _, name := range devices() {
		t.Run(name, func(t *testing.T) {
			d := testdevice.Open(t, name, actors.Options{MemoryLimit: 32 << 10})
			var got, want []int32
			source := func(yield func([]int32) bool) {
				reused := make([]int32, 2500)
				for round := range 20 {
					part := reused[:[]int{0, 1, 2500, 999}[round%4]]
					for i := range part {
						part[i] = int32(1 + (i+round)%77)
						want = append(want, 100/part[i])
					}
					if !yield(part) {
						return
					}
				}
			}
			for chunk, err := range dividing.Run(t.Context(), d, source) {
				ok(t, err)
				got = append(got, chunk...)
			}
			if len(got) != 17500 || !slices.Equal(got, want) {
				t.Errorf("%d results are not the %d wanted", len(got), len(want))
			}
		})
	}
}

func TestAStreamWorksAheadButNotFar(t *testing.T) {
	d := testdevice.Open(t, "go", actors.Options{})
	var made atomic.Int64
	endless := func(yield func([]int32) bool) {
		for made.Add(1); yield([]int32{5}); {
			made.Add(1)
		}
	}
	for _, err := range dividing.Run(t.Context(), d, endless) {
		ok(t, err)
		eventually(t, "one chunk runs and another is sent", func() bool { return d.Stats().Launches == 2 && made.Load() == 3 })
		break
	}
	if n := made.Load(); n > 4 {
		t.Errorf("the source made %d chunks for one that was taken", n)
	}
}

func TestAStreamFiltersFromAChannel(t *testing.T) {
	d := testdevice.Open(t, "go", actors.Options{})
	large := pipeline.Stream[int32, int32]{Stages: func(b *pipeline.Builder, in pipeline.Array[int32]) (pipeline.Array[int32], memory.Slice[int]) {
		out, keep, count := pipeline.NewArray[int32](b, "out", in.Len()), pipeline.NewArray[bool](b, "keep", in.Len()), pipeline.NewArray[int](b, "count", 1)
		b.Stage("test", pipeline.Map2(keep, atLeastFunc, in, pipeline.Const[int32](5)))
		b.Stage("filter", std.Filter(out, count, in, keep))
		return out, count
	}}
	source := make(chan []int32, 2) // which is never closed
	source <- []int32{1, 7, 5}
	source <- []int32{2}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var got [][]int32
	var last error
	for chunk, err := range large.RunChan(ctx, d, source) {
		if got, last = append(got, chunk), err; len(got) == 2 {
			cancel()
		}
	}
	if wantError(t, last, context.Canceled, ""); !slices.EqualFunc(got, [][]int32{{7, 5}, {}, nil}, slices.Equal) {
		t.Errorf("got %v", got)
	}
}

func TestAStreamEndsAtItsFirstError(t *testing.T) {
	d := testdevice.Open(t, "go", actors.Options{})
	outcomes := func(s pipeline.Stream[int32, int32], source func(func([]int32) bool)) (errs []error) {
		for _, err := range s.Run(t.Context(), d, source) {
			errs = append(errs, err)
		}
		return errs
	}
	if errs := outcomes(dividing, slices.Chunk([]int32{1, 2, 0, 4, 5, 6}, 1)); len(errs) != 3 || errs[1] != nil {
		t.Errorf("got %v", errs)
	} else {
		wantError(t, errs[2], kernels.ErrFault, "chunk 2: pipeline stream: stage divide: ")
	}
	wantError(t, outcomes(dividing, nil)[0], kernels.ErrMessage, "a source")
	if err := outcomes(dividing, func(func([]int32) bool) { panic("torn") })[0]; !strings.Contains(err.Error(), "panicked: torn") {
		t.Errorf("got %v", err)
	}
	exiting := pipeline.Stream[int32, int32]{Stages: func(_ *pipeline.Builder, in pipeline.Array[int32]) (pipeline.Array[int32], memory.Slice[int]) {
		runtime.Goexit()
		return in, nil
	}}
	for want, errs := range map[string][]error{
		"chunk 1: the source called runtime.Goexit": outcomes(dividing, func(yield func([]int32) bool) { yield([]int32{1}); runtime.Goexit() }),
		"chunk 0: Stages called runtime.Goexit":     outcomes(exiting, slices.Chunk([]int32{1, 2, 3}, 1)),
	} {
		if err := errors.Join(errs...); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", errs, want)
		}
	}
}
