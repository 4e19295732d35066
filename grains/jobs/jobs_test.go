package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

const (
	terms, termsPerChunk = 20_001, 100
	patience             = time.Minute
)

// start runs nodes on device go, which costs no compiling.
func start(t *testing.T, n int, kinds ...grains.Implementation) *granarytest.Cluster {
	c := granarytest.Start(t, 0)
	for range n {
		c.Add(granary.Config{Devices: []string{"go"}}, kinds...)
	}
	return c
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v until %s", patience, what)
		}
	}
}

func add(a, b float64) float64 { return a + b }

func harmonicPart(ctx context.Context, c jobs.Chunk) (sum float64, err error) {
	part := make([]float64, c.Len())
	err = c.Run(ctx, HarmonicMsg{Over: kernels.Range(c.Len()), First: c.From, Terms: memory.Host(part)})
	for _, term := range part {
		sum += term
	}
	return sum, err
}

// harmonic returns the job's last progress, or an error unless the sum has the
// bits of a plain loop that adds in the documented order.
func harmonic(ctx context.Context, from grains.Caller, options ...jobs.Option) (last jobs.Progress, err error) {
	options = append([]jobs.Option{jobs.ChunkSize(termsPerChunk), jobs.OnProgress(func(p jobs.Progress) { last = p })}, options...)
	got, err := jobs.Reduce(ctx, from, terms, harmonicPart, add, options...)
	sums := make([]float64, (terms+termsPerChunk-1)/termsPerChunk)
	for i := range terms {
		sums[i/termsPerChunk] += 1 / float64(i+1)
	}
	for step := 1; step < len(sums); step *= 2 {
		for i := 0; i+step < len(sums); i += 2 * step {
			sums[i] += sums[i+step]
		}
	}
	if err == nil && got != sums[0] {
		err = fmt.Errorf("got %v, want %v", got, sums[0])
	}
	return last, err
}

func TestTheSameBitsFromANodeAClientAndAGrain(t *testing.T) {
	kind := grains.NewKind("summer")
	sum := grains.NewMethod[struct{}, int](kind, "Sum")
	summers := grains.Implement(kind, func(grains.Context) (struct{}, error) { return struct{}{}, nil },
		grains.Handle(sum, func(_ struct{}, c grains.Context, _ struct{}) (int, error) {
			p, err := harmonic(c, c)
			return p.Done, err
		}))
	c := start(t, 1, summers)
	if _, err := harmonic(t.Context(), c.Nodes[0]); err != nil {
		t.Errorf("on one node: %v", err)
	}
	c.Add(granary.Config{Devices: []string{"auto"}})
	c.Add(granary.Config{Devices: []string{"go"}})
	p, err := harmonic(t.Context(), c.Client())
	done, chunks := 0, 0
	for _, d := range p.Devices {
		done, chunks = done+d.Done, chunks+d.Chunks
	}
	if err != nil || len(p.Devices) != 3 || done != terms || p.Done != terms || p.Total != terms || chunks != 201 || p.Chunks != 201 {
		t.Errorf("from a client: %v, with %+v", err, p)
	}
	if done, err := sum.Call(t.Context(), c.Nodes[1], "a", struct{}{}); done != terms || err != nil {
		t.Errorf("inside a grain: %d, %v", done, err)
	}
}

func TestChunkBoundsDependOnTheRangeAlone(t *testing.T) {
	node := start(t, 1).Nodes[0]
	type span struct{ from, to, chunks, first int }
	for _, c := range []struct{ n, size, chunks, first int }{
		{0, 0, 0, 0}, {1, 0, 1, 1}, {1025, 0, 2, 1024}, {1 << 20, 0, 256, 4096}, {1<<20 + 1, 0, 129, 8192}, {1<<32 + 1, 0, 4097, 1 << 20},
		{1 << 62, 1<<61 + 1, 2, 1<<61 + 1}, {5, math.MaxInt, 1, 5},
	} {
		var size jobs.Option
		if c.size > 0 {
			size = jobs.ChunkSize(c.size)
		}
		got, err := jobs.Reduce(t.Context(), node, c.n,
			func(_ context.Context, c jobs.Chunk) (span, error) { return span{c.From, c.To, 1, c.Len()}, nil },
			func(a, b span) span {
				if a.to != b.from {
					t.Errorf("%v and %v are not neighbours", a, b)
				}
				return span{a.from, b.to, a.chunks + b.chunks, a.first}
			}, size)
		if want := (span{0, c.n, c.chunks, c.first}); got != want || err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestFewChunksAreOpenAtOnce(t *testing.T) {
	var open atomic.Int64
	err := jobs.Each(t.Context(), start(t, 1).Nodes[0], 2000, func(ctx context.Context, c jobs.Chunk) error {
		defer open.Add(-1)
		if n := open.Add(1); n > 18 {
			return fmt.Errorf("%d are open", n)
		}
		_, err := harmonicPart(ctx, c)
		return err
	}, jobs.ChunkSize(4))
	if err != nil {
		t.Error(err)
	}
}

func lookUp(ctx context.Context, from grains.Caller, table []float64, keys []int32, options ...jobs.Option) ([]float64, error) {
	return jobs.Map(ctx, from, keys, func(c jobs.Chunk, keys memory.Slice[int32], values memory.Slice[float64]) kernels.Message {
		return LookUpMsg{Over: kernels.Range(c.Len()), Table: memory.Host(table), Keys: keys, Values: values}
	}, options...)
}

func TestSharedDataIsSentOnceAndFreed(t *testing.T) {
	c := start(t, 2)
	table, keys := make([]float64, 100_000), make([]int32, 1000)
	for i := range table {
		table[i] = float64(i)
	}
	for i := range keys {
		keys[i] = int32(i * 97)
	}
	// Once both nodes have their copies, they miss this change.
	var changed atomic.Bool
	values, err := lookUp(t.Context(), c.Client(), table[3:], keys, jobs.Share(table), jobs.ChunkSize(2), jobs.OnProgress(func(p jobs.Progress) {
		if len(p.Devices) == 2 && p.Devices[0].Done > 0 && p.Devices[1].Done > 0 && !changed.Swap(true) {
			clear(table)
		}
	}))
	if err != nil {
		t.Fatal(err)
	}
	for i, v := range values {
		if v != float64(keys[i]+3) {
			t.Fatalf("value %d is %v, want %d", i, v, keys[i]+3)
		}
	}
	for _, node := range c.Nodes {
		await(t, "the table is freed", func() bool { return node.Devices()[0].Stats().Memory.Buffers == 0 })
	}
}

func TestAChunkRunsAMessageOfSeveralLaunches(t *testing.T) {
	c := start(t, 2)
	data := make([]int32, 1000)
	for i := range data {
		data[i] = int32(i)
	}
	got, err := jobs.Reduce(t.Context(), c.Client(), len(data), func(ctx context.Context, c jobs.Chunk) (int32, error) {
		sum := make([]int32, 1)
		err := c.Run(ctx, std.Sum(memory.Host(sum), memory.Host(data[c.From:c.To])))
		return sum[0], err
	}, func(a, b int32) int32 { return a + b }, jobs.ChunkSize(300), jobs.Share(data))
	if got != 499_500 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestAFaultFailsTheJobOnceWithItsLineAndIndex(t *testing.T) {
	c := start(t, 3)
	keys := make([]int32, 5000)
	keys[4321] = 7
	values, err := lookUp(t.Context(), c.Client(), []float64{1}, keys, jobs.ChunkSize(100))
	fault, isFault := errors.AsType[*kernels.Fault](err)
	chunk, isChunk := errors.AsType[*jobs.ChunkError](err)
	if values != nil || !isFault || !isChunk || fault.File != "example_test.go" || fault.Line == 0 || chunk.From+fault.Item[0] != 4321 ||
		!strings.HasPrefix(err.Error(), "chunk 43 (indexes 4300 to 4399): at the job's index 4321: kernel LookUp (example_test.go:") {
		t.Errorf("got %v", err)
	}
	var faults int64
	for _, node := range c.Nodes {
		faults += node.Devices()[0].Stats().Faults
	}
	if faults < 1 || faults > 2 { // a second only if a stall of this machine made the first seem slow
		t.Errorf("it faulted %d times", faults)
	}
}

func TestNeedsAreRespected(t *testing.T) {
	c := start(t, 1)
	c.Add(granary.Config{Devices: []string{"go"}, Labels: map[string]string{"zone": "west"}})
	if p, err := harmonic(t.Context(), c.Nodes[0], jobs.NeedsLabel("zone", "west")); err != nil || p.Devices[1].Done != terms {
		t.Errorf("got %v, with %+v", err, p)
	}
	_, err := harmonic(t.Context(), c.Nodes[0], jobs.NeedsLabel("zone", "west"), jobs.Needs(gpu.Accelerator))
	if !errors.Is(err, messages.ErrUnmetNeed) || !strings.Contains(err.Error(), "node-1, device go: it lacks accelerator and the label zone=west\n") {
		t.Errorf("got %v", err)
	}
}

func TestTheEndOfAContextStopsRunningKernels(t *testing.T) {
	c := start(t, 0)
	device := c.Add(granary.Config{}).Devices()[0]
	spin := func(ctx context.Context, c jobs.Chunk) error {
		return c.Run(ctx, SpinMsg{Over: kernels.Range(1), Odd: memory.Host([]uint64{1})})
	}
	client := c.Client()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- jobs.Each(ctx, client, 1<<40, spin) }()
	await(t, "a kernel runs", func() bool { return device.Stats().Running > 0 })
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	ctx, cancel = context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := jobs.Each(ctx, client, 1<<40, spin); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	await(t, "no kernel runs", func() bool { return device.Stats().Running == 0 })
}

func TestAChunksErrorOrPanicReachesTheCaller(t *testing.T) {
	node, mine := start(t, 1).Nodes[0], errors.New("mine")
	var kept jobs.Chunk
	err := jobs.Each(t.Context(), node, 1<<40, func(ctx context.Context, c jobs.Chunk) error {
		if c.Index == 1 {
			kept = c
			return mine
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, mine) {
		t.Errorf("got %v", err)
	}
	for _, c := range []jobs.Chunk{kept, {}} {
		if _, err := harmonicPart(t.Context(), c); err == nil {
			t.Error("a chunk ran a kernel outside its job")
		}
	}
	defer func() {
		if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "in chunk 0 of a job: oops\n") {
			t.Errorf("recovered %s", got)
		}
	}()
	t.Error(jobs.Each(t.Context(), node, 1, func(context.Context, jobs.Chunk) error { panic("oops") }))
}

func TestBadJobsAreRefused(t *testing.T) {
	ctx, node := t.Context(), start(t, 1).Nodes[0]
	data := []float64{1, 2}
	buffer, err := memory.From(ctx, node.Devices()[0], data)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = buffer.Free() }() // it is freed only here
	run := func(n int, m kernels.Message, options ...jobs.Option) error {
		return jobs.Each(ctx, node, n, func(ctx context.Context, c jobs.Chunk) error { return c.Run(ctx, m) }, options...)
	}
	good := HarmonicMsg{Over: kernels.Range(2), Terms: memory.Host(data)}
	_, huge := jobs.Map(ctx, node, make([]struct{}, 1<<61), func(jobs.Chunk, memory.Slice[struct{}], memory.Slice[float64]) kernels.Message { return good })
	for want, err := range map[string]error{
		"a job over -1 indexes":           run(-1, good),
		"want 0 to 4611686018427387904":   run(math.MaxInt, good),
		"ChunkSize(0)":                    run(1, good, jobs.ChunkSize(0)),
		"over the limit":                  huge,
		"it is nil":                       run(1, nil),
		"Terms is not set":                run(1, HarmonicMsg{Over: kernels.Range(2)}),
		"is a buffer on one device":       run(1, HarmonicMsg{Over: kernels.Range(2), Terms: buffer}),
		"write argument 2, which the job": run(1, good, jobs.Share(data[1:])),
		"shares at most 64":               run(1, good, slices.Repeat([]jobs.Option{jobs.Share([]byte{1})}, 65)...),
		"there is no caller":              jobs.Each(ctx, nil, 1, func(context.Context, jobs.Chunk) error { return nil }),
		"is nil":                          jobs.Each(ctx, node, 1, nil),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if data[0] != 1 {
		t.Errorf("the data became %v", data)
	}
}
