package gateway

import (
	"fmt"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/ring"
)

// countKeys refuses keys that are not whole, or not of the ring's type.
func (r openRing) countKeys(keys *wire.RingKeys) (int, error) {
	data, lengths, total := keys.GetData(), keys.GetLengths(), 0
	for _, length := range lengths {
		total += int(length)
	}
	switch strings := r.form.MaxKeyLen > 0; {
	case strings && total == len(data):
		return len(lengths), nil
	case strings:
		return 0, fmt.Errorf("%w: the ring's keys are strings, and these have %d bytes where their lengths add up to %d", ring.ErrKey, len(data), total)
	case len(lengths) > 0 || len(data)%8 != 0:
		return 0, fmt.Errorf("%w: the ring's keys are uint64; give 8 bytes for each, and no lengths", ring.ErrKey)
	}
	return len(data) / 8, nil
}

// address gives a call its ring, and some keys that have been counted.
func (r openRing) address(c *ring.Call, keys *wire.RingKeys) {
	if c.Ring = r.of; r.form.MaxKeyLen == 0 {
		c.Numbers = words[uint64](keys.GetData())
		return
	}
	text := string(keys.GetData())
	c.Strings = make([]string, len(keys.GetLengths()))
	for i, length := range keys.GetLengths() {
		c.Strings[i], text = text[:length], text[length:]
	}
}

// add puts a value and its packed key on a page, and reports whether there is room for more.
func (r openRing) add(page *wire.RingPage, key, value []byte) bool {
	const pageBytes = 1 << 20
	if page.Keys == nil {
		page.Keys = new(wire.RingKeys)
	}
	if r.form.MaxKeyLen > 0 {
		page.Keys.Lengths, key = append(page.Keys.Lengths, key[0]), key[1:]
	}
	page.Keys.Data, page.Values = append(page.Keys.Data, key...), append(page.Values, value...)
	return len(page.Keys.Lengths)+len(page.Keys.Data)+len(page.Values) < pageBytes
}
