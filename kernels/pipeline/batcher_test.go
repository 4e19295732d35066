package pipeline_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/granary/granary/kernels/pipeline"
)

func TestABatchStartsWhenFullOrDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, started := time.Now(), map[time.Duration][]int{}
		b := must(pipeline.NewBatcher(pipeline.BatchOptions{Size: 4, Delay: time.Second}, func(_ context.Context, requests, replies []int) error {
			started[time.Since(start)] = append(started[time.Since(start)], len(requests))
			for i, request := range requests {
				replies[i] = -request
			}
			return nil
		}))
		var callers sync.WaitGroup
		for i := range 11 {
			callers.Go(func() {
				if i == 10 {
					time.Sleep(time.Second / 2)
				}
				if reply, err := b.Do(t.Context(), i); reply != -i || err != nil {
					t.Errorf("request %d got %d and %v", i, reply, err)
				}
			})
		}
		callers.Wait()
		ok(t, b.Close(t.Context()))
		if len(started) != 2 || len(started[0]) != 2 || started[time.Second][0] != 3 {
			t.Errorf("the batches were %v", started)
		}
	})
}

func TestABatchFailsStopsAndCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		b := must(pipeline.NewBatcher(pipeline.BatchOptions{}, func(ctx context.Context, requests []string, _ []int) error {
			switch requests[0] {
			case "panic":
				panic("torn")
			case "exit":
				runtime.Goexit()
			case "hang":
				<-ctx.Done()
			}
			return broken
		}))
		do := func(request string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := b.Do(ctx, request)
			return err
		}
		wantError(t, do("hang"), context.DeadlineExceeded, "")
		wantError(t, do("fail"), broken, "") // so the batch that nobody waited for has stopped
		if err := do("panic"); err == nil || err.Error() != "the batch panicked: torn" {
			t.Errorf("a panic gave %v", err)
		}
		if err := do("exit"); err == nil || err.Error() != "the batch called runtime.Goexit; it must return" {
			t.Errorf("Goexit gave %v", err)
		}
		wantError(t, do("fail"), broken, "")
		time.AfterFunc(time.Second, func() { _ = b.Close(t.Context()) })
		wantError(t, do("hang"), pipeline.ErrClosed, "")
		wantError(t, do("fail"), pipeline.ErrClosed, "")
	})
	for _, opts := range []pipeline.BatchOptions{{Size: -1}, {Size: pipeline.MaxBatch + 1}, {Delay: -1}} {
		if _, err := pipeline.NewBatcher(opts, func(context.Context, []int, []int) error { return nil }); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}
