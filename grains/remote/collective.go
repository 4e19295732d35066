package remote

import (
	"math"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/kernels"
)

// maxDirect is the most that one device broadcasts to each of the others by itself.
const maxDirect = 256 << 10

// Launch is Run as an Op. NewStep asks for the messages, in order, and a nil one leaves that part out.
func (a *Array[T]) Launch(message func(Part[T]) kernels.Message) Op {
	return Op{func(p *plan) {
		for _, part := range a.parts {
			if m := message(part); m != nil {
				p.launch(part.Device, m)
			}
		}
	}}
}

// ExchangeHalos copies to each part's halos the elements that they stand for.
func (a *Array[T]) ExchangeHalos() Op {
	return Op{func(p *plan) {
		if a.halo == 0 {
			p.refuse("the array has no halos; make it with remote.Halo")
		}
		p.exchange(fill(a.buffers(), a.elements(true)))
	}}
}

// Gather copies the elements to another array of the same length, which may lie on any devices
// in any way. If that is replicated, each of its devices gets them all.
func (a *Array[T]) Gather(into *Array[T]) Op {
	return Op{func(p *plan) {
		if into.n != a.n {
			p.refuse("cannot gather %d elements into %d; give the arrays one length", a.n, into.n)
		}
		p.exchange(fill(into.buffers(), a.elements(false)))
	}}
}

// Broadcast copies one part of a replicated array to all the others.
func (a *Array[T]) Broadcast(from int) Op {
	return Op{func(p *plan) {
		if !a.replicated || from < 0 || from >= len(a.parts) {
			p.refuse("cannot broadcast part %d of %d; it must be a part of an array that was made with remote.Replicated", from, len(a.parts))
			return
		}
		all := a.buffers()
		sources := all[from : from+1]
		if bytes := all[from].Bytes; bytes > maxDirect && len(all) > 2 {
			// Each device passes on a slice, so none sends more than twice the array.
			slices := make([]piece, len(all))
			for i := range all {
				slices[i] = all[i].within(layout{block: cacheLine}.bounds(bytes, i, len(all)))
			}
			p.exchange(fill(slices, sources))
			all, sources = append(all[:from:from], all[from+1:]...), slices
		}
		p.exchange(fill(all, sources))
	}}
}

// Barrier holds each of the array's devices until all of them have done the Ops before it.
func (a *Array[T]) Barrier() Op {
	return Op{func(p *plan) {
		hub := p.scratch(a.parts[0].Device, len(a.parts))
		var in, out []move
		for i, part := range a.parts[1:] {
			token := p.scratch(part.Device, 1)
			in, out = append(in, move{hub.cut(i, 1), token}), append(out, move{token, hub.cut(i, 1)})
		}
		p.exchange(in)
		p.exchange(out)
	}}
}

// buffers returns each part with its halos.
func (a *Array[T]) buffers() []piece {
	pieces := make([]piece, len(a.parts))
	for i, p := range a.parts {
		pieces[i] = piece{spot{p.Device, pool.RegionOf[T](p.Buffer)}, (p.From - a.halo) * pool.SizeOf[T]()}
	}
	return pieces
}

// elements returns pieces that hold each element once, and if asked the halos beside the first and the last.
func (a *Array[T]) elements(ends bool) []piece {
	pieces, size := a.buffers(), pool.SizeOf[T]()
	if a.replicated {
		return pieces[:1]
	}
	for i, p := range a.parts {
		from, to := p.From*size, (p.From+p.Own().Len())*size
		if holds := from < to || a.n == 0 && i == 0; ends && holds {
			if from == 0 {
				from = math.MinInt
			}
			if to == a.n*size {
				to = math.MaxInt
			}
		}
		pieces[i] = pieces[i].within(from, to)
	}
	return pieces
}
