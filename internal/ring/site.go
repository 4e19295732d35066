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
	// MaxEngines bounds the rings' kernels on a device.
	MaxEngines = 256
	// maxCompiles run at once.
	maxCompiles = 2
)

// A Site is where one generation of a device keeps its rings. They end with it.
type Site struct {
	life   context.Context
	device *device
	totals *Totals // or nil

	// mu guards engines, and keeps users from being counted once Wait has begun.
	mu      sync.Mutex
	engines int
	users   sync.WaitGroup
}

// NewSite returns a site that lasts as long as life, whose cause its rings then give.
func NewSite(life context.Context, p *pool.Pool, check func(error) error, group func(context.Context, Grouping) error, log *slog.Logger) *Site {
	return &Site{life: life, device: &device{driver: p.Driver(), pool: p, check: check, group: group, log: log, compiles: make(chan struct{}, maxCompiles)}}
}

// Wait returns when the rings of a site whose life has ended hold nothing of the driver's.
func (s *Site) Wait() {
	s.mu.Lock()
	s.mu.Unlock() //nolint:staticcheck // a user that was let in has been counted by now
	s.users.Wait()
}

// enter counts a user of the driver, who has that many engines, until leave.
func (s *Site) enter(engines int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	if s.engines+engines > MaxEngines {
		return fmt.Errorf("device %s has %d rings open, which is the limit; close one, or keep more keys in each", s.device.driver.Info().ID, MaxEngines)
	}
	s.engines += engines
	s.users.Add(1)
	return nil
}

func (s *Site) leave(engines int) {
	s.mu.Lock()
	s.engines -= engines
	s.mu.Unlock()
	s.users.Done()
}

func (s *Site) ringDriver() (gpu.RingDriver, error) {
	driver, ok := s.device.driver.(gpu.RingDriver)
	if !ok {
		return nil, fmt.Errorf("device %s does not run rings; use device cpu", s.device.driver.Info().ID)
	}
	return driver, nil
}

func (s *Site) plan(specs []Spec) (*plan, error) {
	driver, err := s.ringDriver()
	if err != nil {
		return nil, err
	}
	// A GPU finds its traits by running a kernel, so it must not close meanwhile.
	if err := s.enter(0); err != nil {
		return nil, err
	}
	defer s.leave(0)
	traits, features := driver.RingTraits(), driver.Info().Features
	if !features.Has(gpu.Compiles) { // its handlers are Go functions
		traits.Mode = gpu.RingOnHost
	}
	p, err := newPlan(traits, specs)
	if err == nil && features.Has(gpu.Accelerator) {
		p.geometry.Patience = busPatience
	}
	return p, err
}

func (s *Site) start(ctx context.Context, specs []Spec) (*Engine, error) {
	p, err := s.plan(specs)
	if err == nil {
		err = s.enter(1)
	}
	if err != nil {
		return nil, err
	}
	l := newLife(s.life)
	k, err := newKernel(ctx, p, s.device, l)
	if err != nil {
		l.end(err)
		s.leave(1)
		return nil, fmt.Errorf("ring %s: %w", p.name(), err)
	}
	e := newEngine(p, l, k)
	s.totals.enter(e)
	e.run(func() {
		s.totals.leave(e)
		s.leave(1)
	})
	return e, nil
}

// A Handle is a site as one owner sees it. It is the underlying type of ringkernel.Site.
type Handle struct {
	site  *Site
	owner *pool.Owner
}

// For returns the lease of an owner, with whom its rings end, or with nil that of nobody.
func (s *Site) For(owner *pool.Owner) *Handle { return &Handle{s, owner} }

// Open starts rings. The context bounds the start alone.
func (l *Handle) Open(ctx context.Context, specs ...Spec) (*Engine, error) {
	if l.owner != nil && l.owner.Life().Err() != nil {
		return nil, context.Cause(l.owner.Life())
	}
	e, err := l.site.start(ctx, specs)
	if err == nil {
		_ = l.own(e.life) // if the owner has just ended, so does the engine
	}
	return e, err
}

func (l *Handle) own(rings *life) error {
	if l.owner == nil {
		return nil
	}
	owner := l.owner.Life()
	forget := context.AfterFunc(owner, func() { rings.end(fmt.Errorf("%w: %w", ErrClosed, context.Cause(owner))) })
	context.AfterFunc(rings.ctx, func() { forget() })
	return context.Cause(owner)
}

// Cost returns the memory that Open would take, and takes none.
func (l *Handle) Cost(specs ...Spec) (Cost, error) {
	p, err := l.site.plan(specs)
	if err != nil {
		return Cost{}, err
	}
	return p.cost(), nil
}
