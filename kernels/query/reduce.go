package query

import (
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/pipeline"
	"github.com/granary/granary/kernels/std"
	"github.com/granary/granary/memory"
)

// Sum returns one row: the std.Sum of the rows.
func Sum[T kernels.Number](q Query[T]) Query[T] { return reduced(q, std.Sum[T]) }

// Min returns one row: the std.Min of the rows.
func Min[T kernels.Number](q Query[T]) Query[T] { return reduced(q, std.Min[T]) }

// Max returns one row: the std.Max of the rows.
func Max[T kernels.Number](q Query[T]) Query[T] { return reduced(q, std.Max[T]) }

func reduced[T any](q Query[T], reduce func(dst, x memory.Slice[T]) kernels.Message) Query[T] {
	return then(q, func(r *script.Run, c column[T]) column[T] {
		c, out := c.computed(r), scratch[T](r, 1)
		defer c.release()
		r.Launch(reduce(out.rows, c.rows))
		return out
	})
}

// Count returns one row: the number of rows.
func Count[T any](q Query[T]) Query[int] {
	return then(q, func(r *script.Run, c column[T]) column[int] {
		c.computed(r).release() // a fault in a Map is an error here too
		out := scratch[int](r, 1)
		script.Fill[int](r, out.rows, c.n)
		return out
	})
}

// Reduce returns one row that combines all rows, or no row if there are none. f must
// not mind how rows are grouped or ordered: it is applied in a tree, whose shape
// depends only on their number.
func Reduce[T any](q Query[T], f kernels.Func2[T, T, T]) Query[T] {
	return then(q, func(r *script.Run, c column[T]) column[T] {
		for c = c.computed(r); c.n > 1; {
			pairs := c.n / 2
			next := scratch[T](r, c.n-pairs)
			r.Launch(pipeline.Map2[T, T, T](next.rows.Sub(0, pairs), f, c.rows.Sub(0, pairs), c.rows.Sub(next.n, c.n)))
			script.Copy[T](r, next.rows.Sub(pairs, next.n), c.rows.Sub(pairs, next.n))
			c.release()
			c = next
		}
		return c
	})
}

// SumBy groups the rows by key, and returns the sum of each group's values, by rising
// key. All NaNs are one key, and so are -0 and +0.
func SumBy[T any, K, V kernels.Number](q Query[T], key kernels.Func[T, K], value kernels.Func[T, V]) Query[Group[K, V]] {
	return aggregated(q, key, value, std.SumByKey[K, V])
}

// MinBy is SumBy for each group's least value.
func MinBy[T any, K, V kernels.Number](q Query[T], key kernels.Func[T, K], value kernels.Func[T, V]) Query[Group[K, V]] {
	return aggregated(q, key, value, std.MinByKey[K, V])
}

// MaxBy is SumBy for each group's greatest value.
func MaxBy[T any, K, V kernels.Number](q Query[T], key kernels.Func[T, K], value kernels.Func[T, V]) Query[Group[K, V]] {
	return aggregated(q, key, value, std.MaxByKey[K, V])
}

// CountBy is SumBy for each group's number of rows.
func CountBy[T any, K kernels.Number](q Query[T], key kernels.Func[T, K]) Query[Group[K, int]] {
	return then(Map(q, key), func(r *script.Run, keys column[K]) column[Group[K, int]] {
		keys = keys.computed(r)
		defer keys.release()
		return grouped(r, keys.n, func(groups memory.Slice[K], sizes, count memory.Slice[int]) kernels.Message {
			return std.CountByKey[K](groups, sizes, count, keys.rows)
		})
	})
}

func aggregated[T any, K, V kernels.Number](q Query[T], key kernels.Func[T, K], value kernels.Func[T, V],
	byKey func(memory.Slice[K], memory.Slice[V], memory.Slice[int], memory.Slice[K], memory.Slice[V]) kernels.Message,
) Query[Group[K, V]] {
	return then(q, func(r *script.Run, c column[T]) column[Group[K, V]] {
		p := newPass()
		rows := c.operand(p)
		keys, values := plain(key).apply(r, p, rows), plain(value).apply(r, p, rows)
		p.run(r)
		c.release()
		defer keys.release()
		defer values.release()
		return grouped(r, c.n, func(groups memory.Slice[K], results memory.Slice[V], count memory.Slice[int]) kernels.Message {
			return byKey(groups, results, count, keys.rows, values.rows)
		})
	})
}

func grouped[K, V kernels.Number](r *script.Run, room int, m func(memory.Slice[K], memory.Slice[V], memory.Slice[int]) kernels.Message) column[Group[K, V]] {
	groups, results := scratch[K](r, room), scratch[V](r, room)
	n := counted(r, func(count memory.Slice[int]) kernels.Message { return m(groups.rows, results.rows, count) })
	return zipped(groups.first(n), results.first(n), groupFunc[K, V]())
}
