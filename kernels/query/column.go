package query

import (
	"fmt"

	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/memory"
)

// A column is the n rows of a query in one run. They lie in rows or, so that the
// next step can fuse with them, are still to be computed by pending.
type column[T any] struct {
	n       int
	rows    script.Slice[T]
	pending func(p *pass, dst memory.Slice[T])
	// own is set if rows is scratch memory, which a step may change.
	own bool
	// release frees the scratch memory that the rows lie in or come from.
	release func()
}

// scratch returns a column with any contents.
func scratch[T any](r *script.Run, n int) column[T] {
	rows := script.Scratch[T](r, n)
	return column[T]{n: n, rows: rows, own: true, release: func() { script.Free(r, rows) }}
}

// first shortens a computed column.
func (c column[T]) first(n int) column[T] {
	c.n, c.rows = n, c.rows.Sub(0, n)
	return c
}

// A pass is element functions that run together, fused where they can be.
type pass struct {
	*pipeline.Builder
	stages int
	// after is called once the pass has been launched.
	after []func()
}

func newPass() *pass { return &pass{Builder: pipeline.New("of rows")} }

func (p *pass) add(m kernels.Message) {
	p.stages++
	p.Stage(fmt.Sprint(p.stages), m)
}

func (p *pass) run(r *script.Run) {
	if p.stages > 0 && r.Err() == nil {
		built, err := p.Build()
		r.Fail(err)
		r.Launch(built)
	}
	for _, f := range p.after {
		f()
	}
}

// operand returns the rows for the stages of a pass, which need not store them.
func (c column[T]) operand(p *pass) memory.Slice[T] {
	if c.pending == nil {
		return c.rows
	}
	rows := pipeline.NewArray[T](p.Builder, "rows", c.n)
	c.pending(p, rows)
	return rows
}

// stored returns the rows as they will lie in memory after a pass.
func (c column[T]) stored(r *script.Run, p *pass) column[T] {
	if c.pending == nil {
		return c
	}
	out := scratch[T](r, c.n)
	c.pending(p, out.rows)
	p.after = append(p.after, c.release)
	return out
}

func (c column[T]) computed(r *script.Run) column[T] {
	p := newPass()
	defer p.run(r)
	return c.stored(r, p)
}

// A mapper returns the message that applies some element function.
type mapper[T, U any] func(dst memory.Slice[U], x memory.Slice[T]) kernels.Message

func plain[T, U any](f kernels.Func[T, U]) mapper[T, U] {
	return func(dst memory.Slice[U], x memory.Slice[T]) kernels.Message { return pipeline.Map(dst, f, x) }
}

func with[T, P, U any](f kernels.Func2[T, P, U], p P) mapper[T, U] {
	return func(dst memory.Slice[U], x memory.Slice[T]) kernels.Message {
		return pipeline.Map2(dst, f, x, pipeline.Const(p))
	}
}

// apply returns the results of f as they will lie in memory after a pass.
func (f mapper[T, U]) apply(r *script.Run, p *pass, x memory.Slice[T]) column[U] {
	out := scratch[U](r, x.Len())
	p.add(f(out.rows, x))
	return out
}

// keyed computes the rows, and f of each.
func keyed[T, K any](r *script.Run, c column[T], f mapper[T, K]) (column[T], column[K]) {
	p := newPass()
	defer p.run(r)
	c = c.stored(r, p)
	return c, f.apply(r, p, c.rows)
}

// zipped returns f of the rows of two computed columns.
func zipped[A, B, U any](a column[A], b column[B], f kernels.Func2[A, B, U]) column[U] {
	return column[U]{
		n:       a.n,
		pending: func(p *pass, dst memory.Slice[U]) { p.add(pipeline.Map2[A, B](dst, f, a.rows, b.rows)) },
		release: func() { a.release(); b.release() },
	}
}

// counted runs a message that leaves a number on the device, and returns that. After
// an error it is 0, and the run has the error.
func counted(r *script.Run, m func(count memory.Slice[int]) kernels.Message) int {
	count := script.Scratch[int](r, 1)
	defer script.Free(r, count)
	r.Launch(m(count))
	n, err := script.At(r, count, 0)
	if err != nil {
		return 0
	}
	return n
}
