package conformance

import (
	"math"
	"unsafe"

	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

type colour uint8

const (
	red colour = iota + 1
	green
	blue
)

// padded has gaps between its fields, and after the last, which has no size.
type padded struct {
	on    bool
	mass  float64
	tint  colour
	inner struct {
		id    int16
		cells [3]uint8
	}
	_ int32
	_ struct{}
}

// large has too many scalars for the compiler to take it apart.
type large struct {
	head  int8
	cells [40]int32
}

var (
	primes   = [...]int32{2, 3, 5, 7, 11, 13, 17, 19}
	weights  = []float32{0.5, 3: 0.25, 0.125}
	presets  = [2]padded{{on: true, tint: green}, {mass: 1.5, tint: blue}}
	infinity = math.Inf(1)
)

func bumped(l large, i int) large {
	l.cells[i]++
	return l
}

//granary:kernel
func values(t kernels.Thread, p padded, l large, grid [2][3]int16, items []padded, bigs []large, out [][10]float64) {
	i := t.X()
	item := items[i]
	items[i] = presets[i&1]
	items[i].inner, items[i].on = p.inner, !item.on && p.on
	items[i].inner.cells[i%3] += uint8(grid[i&1][i%3]) + uint8(red)
	grid[1], grid[0] = grid[0], grid[1] // the work-item's own copy

	mine := bumped(l, i%40)
	bigs[i], mine = mine, bigs[i]
	bigs[i].head = int8(mine.cells[39] + [40]int32{5: 1, 39: 2}[i%40])

	nan := [2]float64{0, item.mass / item.mass}
	twin := [2]float64{-nan[0], nan[1]}
	out[i] = [10]float64{
		float64(primes[i%len(primes)]), float64(weights[i%len(weights)]), item.mass - infinity, float64(grid[0][i%3]),
		float64(truth[int](item == p)), float64(truth[int](nan == twin)), float64(truth[int](bumped(l, 3) != bumped(l, i%5))),
		float64(unsafe.Sizeof(item)), float64(len([]int{7: i})), float64([][2]int{{1, i}, {i, 2}}[i&1][1]),
	}
}

func observeValues(s *session) {
	p, l := padded{on: true, mass: 2, tint: red}, large{head: -3}
	p.inner.id, p.inner.cells = -5, [3]uint8{250, 1, 2}
	copy(l.cells[:], scattered[int32](40))
	items, bigs, out := make([]padded, ragged), make([]large, ragged), make([][10]float64, ragged)
	for i := range items {
		items[i], bigs[i].cells[39] = p, int32(i)
		items[i].mass, items[i].on = float64(i%3), i%4 != 0
	}
	s.run(valuesMsg{
		Over: kernels.Range(ragged), P: p, L: l, Grid: [2][3]int16{{1, 2, 3}, {4, 5, 6}},
		Items: memory.Host(items), Bigs: memory.Host(bigs), Out: memory.Host(out),
	}, items, bigs, out)
}

type link struct {
	value int32
	next  *link
}

type window struct {
	cells []int32
	at    *int32
}

//granary:kernel
func pointers(t kernels.Thread, rows [][8]int32, out [][10]int32) {
	i := t.X()
	local, single := [8]int32{1, 2, 3, 4, 5, 6, 7, 8}, int32(i)
	w := window{local[:], &single}
	switch i % 3 {
	case 1:
		w = window{rows[i][:], &local[i&7]}
	case 2:
		w.at = &rows[i][i&7]
	}
	*w.at += 100
	forwards := copy(w.cells[i&3:], w.cells)
	backwards := copy(w.cells[:5], w.cells[i&1:])
	part := w.cells[1:3:6]
	longer := part[1:cap(part)]
	longer[3]++
	clear(longer[:i&1])
	pair, alias := [2]int32(longer), (*[2]int32)(part)
	alias[1] = -1

	c := link{value: 3}
	b, a := link{2, &c}, &link{value: 1}
	if a.next = &b; i&1 == 0 {
		a.next = &c
	}
	sum := int32(0)
	for n := a; n != nil; n = n.next {
		sum = sum*10 + n.value
	}
	p := &single
	pp := &p
	**pp *= 2
	for j := range 3 { // each trip has a new, zeroed variable
		var fresh [2]int32
		q := &fresh[(i+j)&1]
		*q += int32(j)
		sum += fresh[0]
	}
	out[i] = [10]int32{int32(forwards), int32(backwards), int32(len(longer)), pair[0], sum, single, local[2], local[5], local[i&7], *w.at}
}

func observePointers(s *session) {
	rows, out := make([][8]int32, ragged), make([][10]int32, ragged)
	for i := range rows {
		rows[i] = [8]int32(scattered[int32](i + 8)[i:])
	}
	s.run(pointersMsg{Over: kernels.Range(ragged), Rows: memory.Host(rows), Out: memory.Host(out)}, rows, out)
}
