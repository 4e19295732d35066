package script

import "sync"

// maxParallel bounds the goroutines of one call of Parallel.
const maxParallel = 16

// A Concurrent is a Device that may take steps from several goroutines.
type Concurrent interface {
	// Concurrent reports whether that gains anything.
	Concurrent() bool
}

// Parallel calls part for each i below n, perhaps at the same time, so the parts must
// not depend on one another. Each has a Run of its own, whose scratch memory ends with
// it. The error of the lowest part that fails sticks.
func (r *Run) Parallel(n int, part func(r *Run, i int)) {
	if c, can := r.device.(Concurrent); n < 2 || !can || !c.Concurrent() {
		for i := 0; i < n && r.Err() == nil; i++ {
			part(r, i)
		}
		return
	}
	workers := min(n, maxParallel)
	errs := make([]error, n)
	work := func(first int) {
		own := &Run{ctx: r.ctx, device: r.device, args: r.args, err: r.err}
		defer own.freeAll()
		for i := first; i < n && own.Err() == nil; i += workers {
			part(own, i)
			errs[i] = own.err
		}
	}
	var others sync.WaitGroup
	for first := 1; first < workers; first++ {
		others.Go(func() { work(first) })
	}
	work(0)
	others.Wait()
	for _, err := range errs {
		r.Fail(err)
	}
	r.Fail(r.ctx.Err())
}
