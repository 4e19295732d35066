package ring_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/ring"
)

// A probing driver takes its time over its traits, as a GPU's does.
type probing struct {
	gpu.RingDriver
	ended chan struct{}
	calls int
}

func (*probing) Info() gpu.Info { return gpu.Info{ID: "probing"} }

func (p *probing) RingTraits() gpu.RingTraits {
	p.calls++
	<-p.ended
	return gpu.RingTraits{Workers: 1}
}

func TestADriverIsNotClosedUnderItsProbeOrAskedAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		life, end := context.WithCancelCause(t.Context())
		driver, same := &probing{ended: make(chan struct{})}, func(err error) error { return err }
		site := ring.NewSite(life, pool.New(driver, 1<<20, pool.Hooks{Check: same}), same, nil, slog.New(slog.DiscardHandler))
		go func() {
			if _, err := site.For(nil).Cost(); !errors.Is(err, ring.ErrOptions) {
				t.Errorf("the cost of no rings gave %v", err)
			}
		}()
		synctest.Wait()
		end(gpu.ErrDeviceLost)
		free := make(chan struct{})
		go func() {
			site.Wait()
			close(free)
		}()
		synctest.Wait()
		select {
		case <-free:
			t.Error("the site let go of its driver during the probe")
		default:
		}
		close(driver.ended)
		<-free
		if _, err := site.For(nil).Open(t.Context()); !errors.Is(err, gpu.ErrDeviceLost) || driver.calls != 1 {
			t.Errorf("an ended site gave %v, after %d calls of its driver", err, driver.calls)
		}
	})
}
