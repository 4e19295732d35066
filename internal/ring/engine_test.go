package ring_test

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
	"github.com/granary/granary/internal/ring/layout"
	"github.com/granary/granary/internal/testing/testenv"
)

const (
	accounts = 200
	// An account takes an amount, or with a negative one passes that much to the next
	// account. With 0 it closes.
	bank = `
//granary:ring
func Account(c ringkernel.Context, balance *int64, amount int64) int64 {
	*balance += amount
	if amount < 0 {
		AccountRing.Send(c, ringkernel.Uint64Key(c.Key().Uint64()+1), -amount)
	} else if amount == 0 {
		c.Delete()
	}
	return *balance
}`
)

func compile(text, name string) (*compiler.Ring, error) {
	file := source.File{Name: "r.go", Text: `package p; import ("sync/atomic"; "` + source.RingPath + `"); var _ = atomic.AddInt64` + text}
	b, err := source.Open(source.Package{Path: "example.com/p", Files: []source.File{file}}, source.Library).Bundle(name)
	if err != nil {
		return nil, err
	}
	return compiler.CompileRing(b)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type branch struct {
	*ring.Engine
	t   *testing.T
	ctx context.Context
}

func openBranch(t *testing.T, lanes int) branch {
	testenv.Program(t, "cc")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	device, err := actors.Open(ctx, "cpu", actors.Options{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, device.Close(context.WithoutCancel(ctx))) })
	site, err := device.Rings(ctx)
	must(t, err)
	code, err := compile(bank, "Account")
	must(t, err)
	e, err := (*ring.Handle)(site).Open(ctx, ring.Spec{Code: code, Sizes: ring.Sizes{Lanes: lanes}})
	must(t, err)
	return branch{e, t, ctx}
}

func (b branch) pay(amount int64, keys ...uint64) (balances []int64) {
	balances = make([]int64, len(keys))
	failures, err := b.Do(b.ctx, &ring.Call{Op: layout.OpAsk, Numbers: keys, Messages: pool.Bytes(slices.Repeat([]int64{amount}, len(keys))), Replies: pool.Bytes(balances)})
	if err != nil || failures != nil {
		b.t.Fatal(err, failures)
	}
	return balances
}

func allAccounts() (keys []uint64) {
	for key := range uint64(accounts) {
		keys = append(keys, key)
	}
	return keys
}

func TestAnAnsweredCallIsNotKept(t *testing.T) {
	b := openBranch(t, 2)
	replies := weak.Make(&b.pay(5, allAccounts()...)[0])
	for ; replies.Value() != nil; time.Sleep(time.Millisecond) {
		must(t, b.ctx.Err())
		runtime.GC()
	}
}
