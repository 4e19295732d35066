package grid

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"

	"github.com/granary/granary/cluster"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/remote"
)

// A Place is where a grain did some work. A grain puts it in its reply.
type Place struct{ Node, Device string }

// Here returns a grain's place.
func Here(c grains.Context) Place { return Place{c.Node(), c.Device().Info().ID} }

// PlaceOf returns a remote device's place.
func PlaceOf(d *remote.Device) Place { return Place{d.Node(), d.Info().ID} }

// Work counts what was done in each place. It is safe for concurrent use.
type Work struct {
	mu     sync.Mutex
	places []Place
	done   map[Place]int
}

func newWork() *Work { return &Work{done: map[Place]int{}} }

// list adds every device, so that one that does nothing is reported too.
func (w *Work) list(members []cluster.Member) {
	for _, m := range members {
		for _, device := range m.Devices {
			w.Did(Place{m.Name, device.ID}, 0)
		}
	}
}

// Did adds n things to a place's count.
func (w *Work) Did(p Place, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.places, p) {
		w.places = append(w.places, p)
	}
	w.done[p] += n
}

func (w *Work) report(out io.Writer, things string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(columns, "node\tdevice\t%s\n", things)
	for _, p := range w.places {
		fmt.Fprintf(columns, "%s\t%s\t%d\n", p.Node, p.Device, w.done[p])
	}
	return columns.Flush()
}
