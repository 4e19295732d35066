package remote

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/memory"
)

// ErrSaveLost means that both copies of a saved part are gone.
var ErrSaveLost = errors.New("both copies of a saved part are lost")

// A State is an *Array of any element type.
type State interface {
	contents() contents
}

// contents is what saving needs of an array.
type contents struct {
	shape
	elements, buffers []piece
}

// A shape is what an array shares with any that is restored from it.
type shape struct {
	element reflect.Type
	n, halo int
}

func (s shape) String() string {
	return fmt.Sprintf("%d elements of %v with halos of %d", s.n, s.element, s.halo)
}

func (a *Array[T]) contents() contents {
	return contents{shape{reflect.TypeFor[T](), a.n, a.halo}, a.elements(true), a.buffers()}
}

// A Saved is the elements of some arrays at one moment. Each part is kept in the memory of
// its own device, and of one on the next node. So it outlives any one node, if there are two.
type Saved struct {
	shapes []shape
	copies [][][]piece // by array and part
}

// Save copies some arrays from node to node. Of a replicated array it takes the first part.
func Save(ctx context.Context, arrays ...State) (*Saved, error) {
	var devices []*Device
	for _, a := range arrays {
		for _, p := range a.contents().buffers {
			if !slices.Contains(devices, p.d) {
				devices = append(devices, p.d)
			}
		}
	}
	return save(ctx, devices, devices, arrays)
}

// save keeps what lies on a device on the keeper of the same index, and on another node's.
func save(ctx context.Context, devices, keepers []*Device, arrays []State) (*Saved, error) {
	s := &Saved{copies: make([][][]piece, len(arrays))}
	var moves []move
	for i, a := range arrays {
		c := a.contents()
		s.shapes = append(s.shapes, c.shape)
		for _, part := range c.elements {
			at := slices.Index(devices, part.d)
			if at < 0 {
				return nil, errors.Join(fmt.Errorf("%w: array %d of the state is not on the devices that Setup was given", memory.ErrWrongDevice, i+1), s.Free())
			}
			if part.Bytes == 0 {
				continue
			}
			s.copies[i] = append(s.copies[i], nil)
			copies := &s.copies[i][len(s.copies[i])-1]
			for _, keeper := range keepersOf(keepers, at) {
				room, err := (&sequence{ctx: ctx, d: keeper}).Alloc(part.Bytes)
				if err != nil {
					return nil, errors.Join(fmt.Errorf("saving: %w", err), s.Free())
				}
				*copies, moves = append(*copies, piece{spot{keeper, room}, part.start}), append(moves, move{spot{keeper, room}, part.spot})
			}
		}
	}
	if err := Do(ctx, Op{func(p *plan) { p.exchange(moves) }}); err != nil {
		return nil, errors.Join(fmt.Errorf("saving: %w", err), s.Free())
	}
	return s, nil
}

// keepersOf returns a device, and one as many places on as its node has devices, or the next on another node.
func keepersOf(devices []*Device, at int) []*Device {
	own, siblings := devices[at], 0
	for _, d := range devices {
		if d.member == own.member {
			siblings++
		}
	}
	for i := range devices {
		if other := devices[(at+siblings+i)%len(devices)]; other.member != own.member {
			return []*Device{own, other}
		}
	}
	return []*Device{own}
}

// Restore overwrites arrays, which may lie on other devices than those that were saved. They
// come in the same order, and have the same element types, lengths and halos. With ErrSaveLost none has changed.
func (s *Saved) Restore(ctx context.Context, arrays ...State) error {
	if len(arrays) != len(s.shapes) {
		return fmt.Errorf("%w: cannot restore %d arrays from a save of %d", memory.ErrRange, len(arrays), len(s.shapes))
	}
	var moves []move
	for i, a := range arrays {
		c := a.contents()
		if c.shape != s.shapes[i] {
			return fmt.Errorf("%w: array %d has %v, and was saved with %v", memory.ErrRange, i+1, c.shape, s.shapes[i])
		}
		sources := make([]piece, len(s.copies[i]))
		for j, copies := range s.copies[i] {
			var err error
			if sources[j], err = survivor(ctx, copies); err != nil {
				return fmt.Errorf("restoring array %d: %w", i+1, err)
			}
		}
		moves = append(moves, fill(c.buffers, sources)...)
	}
	return Do(ctx, Op{func(p *plan) { p.exchange(moves) }})
}

// survivor returns the first copy that can still be read. Only a read shows a device that has restarted.
func survivor(ctx context.Context, copies []piece) (_ piece, err error) {
	for _, c := range copies {
		if err = pool.Hold(nil).Copy(ctx, pool.HostRegion(make([]byte, 1)), c.cut(0, 1).Region); !errors.Is(err, gpu.ErrDeviceLost) {
			return c, err
		}
	}
	return piece{}, fmt.Errorf("%w: %w", ErrSaveLost, err)
}

// Free gives back the memory of the copies. A nil Saved has none.
func (s *Saved) Free() (err error) {
	if s == nil {
		return nil
	}
	for _, c := range slices.Concat(slices.Concat(s.copies...)...) {
		if failed := c.Block.Free(); failed != nil {
			err = failed
		}
	}
	return err
}
