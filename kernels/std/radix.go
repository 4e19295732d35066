package std

import (
	"slices"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/kernels/std/internal/radix"
	"github.com/granary/granary/memory"
)

// columns are keys with their values, of which there may be none.
type columns[K kernels.Number, W word] struct {
	keys   script.Slice[K]
	values script.Slice[W]
}

func (c columns[K, W]) sub(from, to int) columns[K, W] {
	if c.keys = c.keys.Sub(from, to); c.values.Len() > 0 {
		c.values = c.values.Sub(from, to)
	}
	return c
}

func (c columns[K, W]) copyFrom(r *script.Run, from columns[K, W]) {
	script.Copy[K](r, c.keys, from.keys)
	script.Copy[W](r, c.values, from.values)
}

// sortWords is the radix sort. It is stable, so both ways give the same result.
func sortWords[K kernels.Number, W word](r *script.Run, d direction, keys script.Slice[K], values script.Slice[W]) {
	if keys.Len() < 2 {
		return
	}
	home, bytes := columns[K, W]{keys, values}, pool.SizeOf[K]()
	spare := columns[K, W]{script.Scratch[K](r, keys.Len()), script.Scratch[W](r, values.Len())}
	defer script.Free(r, spare.keys)
	defer script.Free(r, spare.values)
	if inGroups(r) {
		sortInGroups(r, d, bytes, home, spare)
	} else {
		sortAlone(r, d, bytes, home, spare, true)
	}
}

// bucketBytes is the most that is sorted in the cache, which must hold it twice.
const bucketBytes = 384 << 10

// sortAlone sorts by the lowest so many bytes of the keys. The result is in c if
// stay is set, and otherwise in spare.
func sortAlone[K kernels.Number, W word](r *script.Run, d direction, bytes int, c, spare columns[K, W], stay bool) {
	n, starts := c.keys.Len(), []int{0, c.keys.Len()}
	limit := bucketBytes / (pool.SizeOf[K]() + min(1, c.values.Len())*pool.SizeOf[W]())
	if n > limit {
		if bytes == 0 {
			if !stay {
				spare.copyFrom(r, c)
			}
			return
		}
		bytes--
		if buckets := split(r, radix.Pass{Shift: uint32(8 * bytes), Flip: d}, spare, c); buckets != nil {
			starts, c, spare, stay = buckets, spare, c, !stay
		}
	}
	r.Launch(radix.FinishAloneMsg[K, W]{
		Over: kernels.Range(len(starts) - 1), Flip: d, Bytes: bytes, Limit: limit, Stay: stay, Starts: memory.Host(starts),
		Keys: c.keys, Spare: spare.keys, Values: c.values, SpareValues: spare.values,
	})
	for i, end := range starts[1:] {
		if end-starts[i] > limit && r.Err() == nil {
			sortAlone(r, d, bytes, c.sub(starts[i], end), spare.sub(starts[i], end), stay)
		}
	}
}

// split moves keys into a bucket for each digit, and returns where those start and
// the last ends. If all have one digit it moves nothing, and returns nil.
func split[K kernels.Number, W word](r *script.Run, pass radix.Pass, to, from columns[K, W]) (starts []int) {
	// A few blocks for each thread keep all busy to the end. A small one would cost
	// more in counters than in keys, and device "go" cannot stop inside a large one.
	n := from.keys.Len()
	block := min(max(parts(n, 4*max(1, r.Info().Units)), 1<<14), 1<<20)
	blocks := parts(n, block)
	over, places := kernels.Range(blocks), script.Scratch[uint32](r, radix.Digits*blocks)
	defer script.Free(r, places)
	r.Launch(radix.CountAloneMsg[K]{Over: over, Pass: pass, Block: block, Keys: from.keys, Counts: places})
	scan(r, false, places, places)
	scanned, err := script.Read[uint32](r, places)
	if err != nil {
		return nil
	}
	for row := range slices.Chunk(scanned, blocks) {
		starts = append(starts, int(row[0]))
	}
	if starts = slices.Compact(append(starts, n)); len(starts) == 2 {
		return nil
	}
	r.Launch(radix.MoveAloneMsg[K]{Over: over, Pass: pass, Block: block, Places: places, Keys: from.keys, To: to.keys})
	if from.values.Len() > 0 {
		r.Launch(radix.FollowAloneMsg[K, W]{Over: over, Pass: pass, Block: block, Places: places, Keys: from.keys, Values: from.values, To: to.values})
	}
	return starts
}

func sortInGroups[K kernels.Number, W word](r *script.Run, d direction, bytes int, home, spare columns[K, W]) {
	n := parts(home.keys.Len(), radix.Tile)
	totals, table, ticket := script.Zeros[uint32](r, bytes*radix.Digits), script.Scratch[uint32](r, (1+n)*radix.Digits), script.Scratch[uint32](r, 1)
	defer script.Free(r, totals)
	defer script.Free(r, table)
	defer script.Free(r, ticket)
	// Enough blocks to fill the device a few times over, and no more, since all add to the same totals.
	block := parts(n, 16*max(1, r.Info().Units))
	r.Launch(radix.CountMsg[K]{Over: tiles(r, parts(n, block)), Flip: d, Block: block, Keys: home.keys, Totals: totals})
	from, to := home, spare
	for i := range bytes {
		r.Launch(radix.BeginMsg{Over: tiles(r, parts(table.Len(), radix.Tile)), Totals: totals.Sub(i*radix.Digits, (i+1)*radix.Digits), Table: table, Ticket: ticket})
		if pass := (radix.Pass{Shift: uint32(8 * i), Flip: d}); from.values.Len() == 0 {
			r.Launch(radix.MoveMsg[K]{Over: tiles(r, n), Pass: pass, Table: table, Ticket: ticket, Keys: from.keys, To: to.keys})
		} else {
			r.Launch(radix.MovePairsMsg[K, W]{
				Over: tiles(r, n), Pass: pass, Table: table, Ticket: ticket, Keys: from.keys, To: to.keys, Values: from.values, ValuesTo: to.values,
			})
		}
		from, to = to, from
	}
	if bytes%2 == 1 {
		home.copyFrom(r, spare)
	}
}
