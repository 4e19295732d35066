package ring

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/launch/pool"
)

const (
	// MaxEngines bounds the resident kernels of a device.
	MaxEngines = 256
	// maxCompiles run at once.
	maxCompiles = 2
)

// A Site is where one generation of a device keeps its rings. They end with it.
type Site struct {
	life   context.Context
	driver gpu.Driver
	pool   *pool.Pool
	// check tells the device's actor of a driver's error, and returns the one to pass on.
	check    func(error) error
	log      *slog.Logger
	compiles chan struct{}
	ledger   *Ledger // or nil

	mu      sync.Mutex
	engines map[*Engine]struct{}
	open    sync.WaitGroup
}

// NewSite returns a site that lasts as long as life, whose cause its rings then give.
func NewSite(life context.Context, p *pool.Pool, check func(error) error, log *slog.Logger) *Site {
	return &Site{life: life, driver: p.Driver(), pool: p, check: check, log: log, compiles: make(chan struct{}, maxCompiles), engines: map[*Engine]struct{}{}}
}

func (s *Site) guard(call func() error) error {
	if err := pool.Guard(call); err != nil {
		return s.check(err)
	}
	return nil
}

// Wait returns when the rings of a site whose life has ended hold nothing of the driver's.
func (s *Site) Wait() {
	s.mu.Lock() // a ring that was let in has been counted by now
	s.compiles = nil
	s.mu.Unlock()
	s.open.Wait()
}

func (s *Site) plan(specs []Spec) (*plan, error) {
	driver, ok := s.driver.(gpu.RingDriver)
	if !ok {
		return nil, fmt.Errorf("device %s does not run rings; use device cpu", s.driver.Info().ID)
	}
	// A GPU finds its traits by running a kernel, so it must not close meanwhile.
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return nil, context.Cause(s.life)
	}
	s.open.Add(1)
	s.mu.Unlock()
	defer s.open.Done()
	return newPlan(driver.RingTraits(), specs)
}

// A Lease is a site as one owner sees it. It is the underlying type of ringkernel.Site.
type Lease struct {
	site  *Site
	owner *pool.Owner
}

// For returns the lease of an owner, with whom its rings end, or with nil that of nobody.
func (s *Site) For(owner *pool.Owner) *Lease { return &Lease{s, owner} }

// Open starts rings. The context bounds the start alone.
func (l *Lease) Open(ctx context.Context, specs ...Spec) (*Engine, error) {
	if l.owner == nil {
		return l.site.start(ctx, specs)
	}
	life := l.owner.Life()
	if life.Err() != nil {
		return nil, context.Cause(life)
	}
	e, err := l.site.start(ctx, specs)
	if err == nil {
		forget := context.AfterFunc(life, func() { e.end(fmt.Errorf("%w: %w", ErrClosed, context.Cause(life))) })
		context.AfterFunc(e.life, func() { forget() })
	}
	return e, err
}

// Cost returns the memory that Open would take, and takes none.
func (l *Lease) Cost(specs ...Spec) (Cost, error) {
	p, err := l.site.plan(specs)
	if err != nil {
		return Cost{}, err
	}
	return p.cost(), nil
}

func (s *Site) adopt(e *Engine) (compiles chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, context.Cause(s.life)
	}
	if len(s.engines) == MaxEngines {
		return nil, fmt.Errorf("device %s has %d rings open, which is the limit; close one, or keep more keys in each", s.driver.Info().ID, MaxEngines)
	}
	s.engines[e] = struct{}{}
	s.open.Add(1)
	return s.compiles, nil
}

func (s *Site) forget(e *Engine) {
	s.ledger.leave(e)
	s.mu.Lock()
	delete(s.engines, e)
	s.mu.Unlock()
	s.open.Done()
}
