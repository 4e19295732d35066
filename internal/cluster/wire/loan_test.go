package wire

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func TestALoansBytesAreTheLendersAgainAfterEnd(t *testing.T) {
	want := make([]byte, 3*pieceBytes+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	lent := slices.Clone(want)
	var loan Loan
	loan.Chunk(lent).Free() // dropped unread
	during, after := loan.Chunk(lent), loan.Chunk(lent)
	read := func(c *Chunk) {
		r := c.Reader()
		defer r.Close()
		c.Free() // as gRPC's writer does, once it has a reader
		got := make([]byte, len(want))
		if n, err := r.Read(got); n != len(want) || !bytes.Equal(got, want) {
			t.Errorf("%d bytes were read, and they differ: %v", n, err)
		}
	}
	var writer sync.WaitGroup
	writer.Go(func() { read(during) })
	loan.End()
	clear(lent)
	read(after)
	writer.Wait()
}
