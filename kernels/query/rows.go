package query

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// Map returns f of each row.
func Map[T, U any](q Query[T], f kernels.Func[T, U]) Query[U] { return mapped(q, plain(f)) }

// MapWith returns f(row, p) for each row.
func MapWith[T, P, U any](q Query[T], f kernels.Func2[T, P, U], p P) Query[U] {
	return mapped(q, with(f, p))
}

func mapped[T, U any](q Query[T], f mapper[T, U]) Query[U] {
	return then(q, func(_ *script.Run, c column[T]) column[U] {
		return column[U]{n: c.n, release: c.release, pending: func(p *pass, dst memory.Slice[U]) { p.add(f(dst, c.operand(p))) }}
	})
}

// Filter returns, in order, the rows for which keep is true.
func Filter[T any](q Query[T], keep kernels.Func[T, bool]) Query[T] { return filtered(q, plain(keep)) }

// FilterWith returns, in order, the rows for which keep(row, p) is true.
func FilterWith[T, P any](q Query[T], keep kernels.Func2[T, P, bool], p P) Query[T] {
	return filtered(q, with(keep, p))
}

func filtered[T any](q Query[T], keep mapper[T, bool]) Query[T] {
	return then(q, func(r *script.Run, c column[T]) column[T] {
		c, flags := keyed(r, c, keep)
		defer c.release()
		defer flags.release()
		out := scratch[T](r, c.n)
		return out.first(counted(r, func(count memory.Slice[int]) kernels.Message {
			return std.Filter[T](out.rows, count, c.rows, flags.rows)
		}))
	})
}

// OrderBy returns the rows by rising key, with NaNs first. Equal keys keep their order.
func OrderBy[T any, K kernels.Number](q Query[T], key kernels.Func[T, K]) Query[T] {
	return ordered(q, key, std.SortByKey[K, T])
}

// OrderByDescending is OrderBy by falling key, with NaNs last.
func OrderByDescending[T any, K kernels.Number](q Query[T], key kernels.Func[T, K]) Query[T] {
	return ordered(q, key, std.SortByKeyDescending[K, T])
}

func ordered[T, K any](q Query[T], key kernels.Func[T, K], sort func(memory.Slice[K], memory.Slice[T]) kernels.Message) Query[T] {
	return then(q, func(r *script.Run, c column[T]) column[T] {
		c, keys := keyed(r, c, plain(key))
		defer keys.release()
		if !c.own {
			source := c.rows
			c = scratch[T](r, c.n)
			script.Copy[T](r, c.rows, source)
		}
		r.Launch(sort(keys.rows, c.rows))
		return c
	})
}

// Take returns the first n rows, or all if there are fewer.
func Take[T any](q Query[T], n int) Query[T] {
	taken := then(q, func(r *script.Run, c column[T]) column[T] { return c.computed(r).first(min(n, c.n)) })
	return Query[T]{func(s script.Script) func(*script.Run) column[T] {
		if n < 0 {
			s.Refuse("it cannot take %d rows", n)
		}
		return taken.bind(s)
	}}
}

// Join returns combine(l, r) for each left and right row whose keys are ==, in the
// order of the left rows and then of the right. It sorts the right keys, so let that
// side be the shorter.
func Join[L, R any, K kernels.Number, U any](
	left Query[L], leftKey kernels.Func[L, K], right Query[R], rightKey kernels.Func[R, K], combine kernels.Func2[L, R, U],
) Query[U] {
	return Query[U]{func(s script.Script) func(*script.Run) column[U] {
		left, right := left.declare(s), right.declare(s)
		return func(r *script.Run) column[U] {
			l, lKeys := keyed(r, left(r), plain(leftKey))
			o, oKeys := keyed(r, right(r), plain(rightKey))
			n := counted(r, func(count memory.Slice[int]) kernels.Message { return std.JoinCount[K](count, lKeys.rows, oKeys.rows) })
			lRows, oRows, count := scratch[int](r, n), scratch[int](r, n), scratch[int](r, 1)
			r.Launch(std.Join[K](lRows.rows, oRows.rows, count.rows, lKeys.rows, oKeys.rows))
			lKeys.release()
			oKeys.release()
			count.release()
			return zipped(gathered(r, l, lRows), gathered(r, o, oRows), combine)
		}
	}}
}

func gathered[T any](r *script.Run, c column[T], indexes column[int]) column[T] {
	defer c.release()
	defer indexes.release()
	out := scratch[T](r, indexes.n)
	r.Launch(std.Gather[T, int](out.rows, c.rows, indexes.rows))
	return out
}
