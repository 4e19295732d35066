package main

import "github.com/granary/granary/ringkernel"

// A meter is the 32 bytes that every side of the ring rows keeps for a key.
type meter struct{ Count, Sum, Least, Most uint64 }

func (m *meter) read(x uint64) uint64 {
	if m.Count++; m.Count == 1 {
		m.Least = x
	}
	m.Sum += x
	m.Least, m.Most = min(m.Least, x), max(m.Most, x)
	return m.Sum + m.Count + m.Most - m.Least
}

//granary:ring
func meters(_ ringkernel.Context, m *meter, x uint64) uint64 { return m.read(x) }

// A hop is for the actor To, which publishes its number, by way of another.
type hop struct{ To, Number uint64 }

var arrivals = ringkernel.NewOutput[uint64]("arrivals")

//granary:ring
func hops(c ringkernel.Context, seen *uint64, h hop) {
	if *seen++; c.Key().Uint64() == h.To {
		arrivals.Publish(c, h.Number)
	} else {
		hopsRing.Send(c, ringkernel.Uint64Key(h.To), h)
	}
}

// A history is 1 KiB: a count, and the latest messages.
type history struct {
	Count  uint64
	Latest [127]uint64
}

//granary:ring
func histories(_ ringkernel.Context, h *history, event [4]uint64) uint64 {
	h.Latest[h.Count%127] = event[0] + event[1] + event[2] + event[3]
	h.Count++
	return h.Count
}
