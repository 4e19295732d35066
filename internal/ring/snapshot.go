package ring

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"go/types"
	"hash/crc32"
	"io"
	"slices"

	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/ring/layout"
)

// snapshots copies all of a ring's actors out of the table, or into it, at a moment
// when nothing is in flight. It has no state and no lock.
type snapshots struct {
	*plan
	editor *editor
	table  *table
	shards *shards
}

// Snapshot writes all of a ring's actors. The ring goes on while w takes them.
func (sn *snapshots) Snapshot(ctx context.Context, ring int, w io.Writer) error {
	var actors Actors
	if err := sn.editor.editDrained(ctx, func() (err error) {
		actors, err = sn.table.export(ring, func(*layout.Slot, []uint64) bool { return true })
		return err
	}); err != nil {
		return err
	}
	return sn.specs[ring].WriteSnapshot(ctx, actors, w)
}

// Restore replaces all of a ring's actors by those of a snapshot, which it checks
// to its end first. It reads no further.
func (sn *snapshots) Restore(ctx context.Context, ring int, r io.Reader) error {
	actors, err := sn.specs[ring].ReadSnapshot(ctx, r, sn.specs[ring].MaxKeys)
	if err != nil {
		return err
	}
	return sn.Replace(ctx, ring, actors)
}

// Replace makes these a ring's only actors, once nothing is in flight. If they do
// not fit, the ring is as before.
func (sn *snapshots) Replace(ctx context.Context, ring int, actors Actors) error {
	if sn.sizes.Shards != 0 {
		return sn.shards.replace(ctx, ring, actors)
	}
	return sn.editor.editDrained(ctx, func() error { return sn.table.replace(ring, actors) })
}

// A snapshot is a header, its Actors, and the CRC-32C of both, all little-endian.
type snapshotHeader struct {
	Magic [8]byte
	// State names the layout of the state, whatever its type is called.
	State     [sha256.Size]byte
	MaxKeyLen uint64
	Actors    uint64
}

var (
	snapshotMagic = [8]byte([]byte("granary1"))
	castagnoli    = crc32.MakeTable(crc32.Castagnoli)
)

// spell gives a type's fields and kinds without the names of types.
func spell(t types.Type) string {
	switch t := t.Underlying().(type) {
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), spell(t.Elem()))
	case *types.Struct:
		text := "{"
		for f := range t.Fields() {
			text += f.Name() + " " + spell(f.Type()) + ";"
		}
		return text + "}"
	default:
		return types.Typ[t.(*types.Basic).Kind()].Name()
	}
}

// Layouts spells the handler's state, message and reply, whatever their types are called.
func (s *Spec) Layouts() (state, message, reply string) {
	return spell(s.Code.StateType), spell(s.Code.MessageType), spell(s.Code.ReplyType)
}

// Shape returns the ring's sizes, without its links.
func (s *Spec) Shape() layout.Ring {
	size := source.Sizes.Sizeof
	r := layout.Ring{MaxKeyLen: s.MaxKeyLen, State: int(size(s.Code.StateType)), Message: int(size(s.Code.MessageType)), Reply: int(size(s.Code.ReplyType))}
	return layout.NewShape([]layout.Ring{r}, -1).Rings[0]
}

func (s *Spec) header() snapshotHeader {
	return snapshotHeader{Magic: snapshotMagic, State: sha256.Sum256([]byte(spell(s.Code.StateType))), MaxKeyLen: uint64(s.MaxKeyLen)}
}

// WriteSnapshot writes actors of the ring as a snapshot.
func (s *Spec) WriteSnapshot(ctx context.Context, actors Actors, w io.Writer) error {
	h, sum := s.header(), crc32.New(castagnoli)
	h.Actors = uint64(len(actors) / s.Shape().SlotBytes)
	summed := io.MultiWriter(w, sum)
	if err := binary.Write(summed, binary.LittleEndian, h); err != nil {
		return err
	}
	for part := range slices.Chunk(actors, transferBytes) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := summed.Write(part); err != nil {
			return err
		}
	}
	return binary.Write(w, binary.LittleEndian, sum.Sum32())
}

// ReadSnapshot returns the actors of a snapshot that has no more than most.
func (s *Spec) ReadSnapshot(ctx context.Context, r io.Reader, most int) (actors Actors, err error) {
	defer func() {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = fmt.Errorf("%w: it is cut short", ErrSnapshot)
		}
	}()
	want, shape, sum := s.header(), s.Shape(), crc32.New(castagnoli)
	summed := io.TeeReader(r, sum)
	var h snapshotHeader
	switch err := binary.Read(summed, binary.LittleEndian, &h); {
	case err != nil:
		return nil, err
	case h.Magic != want.Magic || h.MaxKeyLen > layout.MaxKeyLen:
		return nil, fmt.Errorf("%w: it does not start as one does", ErrSnapshot)
	case h.State != want.State:
		return nil, fmt.Errorf("%w: its state has other fields than %s; restore it with the handler that it came from", ErrSnapshot, spell(s.Code.StateType))
	case (h.MaxKeyLen == 0) != (want.MaxKeyLen == 0):
		return nil, fmt.Errorf("%w: %s", ErrSnapshot, s.misfit(h.MaxKeyLen == 0, 0))
	case h.Actors > uint64(most):
		return nil, fmt.Errorf("%w: the snapshot has %d actors and the limit is %d; raise MaxKeys", ErrTableFull, h.Actors, most)
	}
	stateAt := layout.Header + 8*int(h.MaxKeyLen/8+1)
	from := stateAt + 8*shape.StateWords
	chunk := make([]byte, min(layout.RoundUp(transferBytes, from), int(h.Actors)*from))
	var misfit error // a checksum that fails explains it better
	for left := int(h.Actors) * from; left > 0; left -= len(chunk) {
		chunk = chunk[:min(left, len(chunk))]
		if _, err := io.ReadFull(summed, chunk); err != nil || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		for saved := range slices.Chunk(chunk, from) {
			used := layout.Header + 8
			if length := int(saved[layout.Header]); h.MaxKeyLen > 0 {
				if used = layout.Header + 1 + length; length > shape.MaxKeyLen || used > stateAt {
					misfit = fmt.Errorf("%w: %s", ErrSnapshot, s.misfit(false, length))
					continue
				}
			}
			actors = append(append(actors, saved[:used]...), make([]byte, shape.StateAt()-used)...)
			actors = append(actors, saved[stateAt:]...)
		}
	}
	var stated uint32
	if err := binary.Read(r, binary.LittleEndian, &stated); err != nil {
		return nil, err
	}
	if stated != sum.Sum32() {
		return nil, fmt.Errorf("%w: its checksum is wrong, so it is damaged", ErrSnapshot)
	}
	return actors, misfit
}
