package jobs_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

// quadruple multiplies x by four until its first element is over a limit.
func quadruple(ctx context.Context, c jobs.Chunk, x []float64, limit float64) error {
	b := pipeline.New("quadruple")
	half, done := pipeline.NewArray[float64](b, "half", len(x)), pipeline.NewArray[bool](b, "done", 1)
	b.Until("loop", done, 3, func() {
		b.Stage("first", pipeline.Map(half, TwiceFunc, memory.Host(x)))
		b.Stage("second", pipeline.Map(memory.Host(x), TwiceFunc, half))
		b.Stage("test", pipeline.Map2(done, ExceedsFunc, memory.Host(x[:1]), pipeline.Const(limit)))
	})
	p, err := b.Build()
	if err != nil {
		return err
	}
	return c.Run(ctx, p)
}

func TestAChunkRunsAPipeline(t *testing.T) {
	node := start(t, 0).Add(granary.Config{})
	if !node.Devices()[0].Info().Features.Has(gpu.Compiles) {
		testenv.Missing(t, "a device that compiles, which element functions need on a node")
	}
	node.Devices()[0].Inject(actors.Injection{On: actors.OnLaunch, Skip: 4}) // in mid-loop
	data := slices.Repeat([]float64{1, 3}, 4)
	run := func(limit float64) error {
		return jobs.Each(t.Context(), node, len(data), func(ctx context.Context, c jobs.Chunk) error {
			return quadruple(ctx, c, data[c.From:c.To], limit)
		}, jobs.ChunkSize(2))
	}
	want := slices.Repeat([]float64{64, 192}, 4)
	if err := run(20); err != nil || !slices.Equal(data, want) {
		t.Fatalf("got %v and %v", data, err)
	}
	if err := run(1e9); !errors.Is(err, pipeline.ErrUnfinished) || errors.Is(err, messages.ErrUnmetNeed) || !slices.Equal(data, want) {
		t.Errorf("a loop with no end gave %v and %v", data, err)
	}
}
