package pool

import "sync/atomic"

// A Direction is the way that a transfer goes, as the device sees it.
type Direction int

// The directions. Across is from one buffer to another, and counts for the device that is written.
const (
	In Direction = iota
	Out
	Across
)

func (d Direction) String() string {
	return [...]string{"to_device", "from_device", "between_buffers"}[d]
}

// Traffic counts a device's transfers by Direction, over all its generations.
type Traffic [Across + 1]struct{ Transfers, Bytes atomic.Uint64 }

// Add counts a transfer. A nil Traffic counts nothing.
func (t *Traffic) Add(d Direction, bytes int) {
	if t != nil && bytes > 0 {
		t[d].Transfers.Add(1)
		t[d].Bytes.Add(uint64(bytes))
	}
}

// Moved counts a transfer of the block's unless it has failed, and returns its error.
func (b *Block) Moved(d Direction, bytes int, err error) error {
	if err == nil && b != nil {
		b.pool.hooks.Traffic.Add(d, bytes)
	}
	return err
}
