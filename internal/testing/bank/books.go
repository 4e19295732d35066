package bank

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/granary/granary/ringkernel"
)

// Books make up orders, and know what the accounts must have once all have run.
type Books struct {
	balances, orders [Accounts]int64
}

// Orders returns n orders of up to so many hops, with their accounts and the replies that are due.
func (b *Books) Orders(random *rand.Rand, n int, hops int64) (keys []uint64, orders []Payment, replies []int64) {
	for range n {
		at, p := random.Uint64N(Accounts), Payment{Amount: 1 + random.Int64N(100), Hops: random.Int64N(hops + 1)}
		b.orders[at]++
		keys, orders, replies = append(keys, at), append(orders, p), append(replies, b.orders[at])
		for b.balances[at] -= p.Amount; p.Hops > 0; p.Hops-- {
			at = next(at, p)
		}
		b.balances[at] += p.Amount
	}
	return keys, orders, replies
}

// Audit reads every account, and says how the total or any account is wrong.
func (b *Books) Audit(ctx context.Context, read func(context.Context, uint64) (Account, error)) (wrong error) {
	var total int64
	for key := range uint64(Accounts) {
		a, err := read(ctx, key)
		if err != nil && !errors.Is(err, ringkernel.ErrNoActor) {
			return err
		}
		if total += a.Balance; a.Balance != b.balances[key] || a.Orders != b.orders[key] || a.Disorder != 0 {
			wrong = fmt.Errorf("account %d has %d after %d orders, want %d after %d, and %d of its payments were out of order",
				key, a.Balance, a.Orders, b.balances[key], b.orders[key], a.Disorder)
		}
	}
	if total != 0 {
		return fmt.Errorf("the accounts add up to %d, not 0; %w", total, wrong)
	}
	return wrong
}
