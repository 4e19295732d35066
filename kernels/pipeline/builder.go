package pipeline

import (
	"errors"
	"fmt"

	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

// MaxStages bounds the stages, branches and loops of a pipeline. A loop's stages
// count once.
const MaxStages = 1024

var (
	// ErrCycle means that stages each need what another of them writes.
	ErrCycle = errors.New("stages form a cycle")
	// ErrUnfinished means that a loop reached its limit before its condition held.
	ErrUnfinished = errors.New("loop did not finish")
)

// A Builder collects the stages of a pipeline. Its methods keep their errors for
// Build. It is for one goroutine.
type Builder struct {
	name   string
	stores []*store
	arrays map[*pool.Block]*store
	names  map[string]bool
	// stages is the body that is being declared.
	stages []*stage
	errs   []error
}

// New starts a pipeline. Its name appears in errors and plans.
func New(name string) *Builder {
	return &Builder{name: name, arrays: map[*pool.Block]*store{}, names: map[string]bool{}}
}

func (b *Builder) fail(what string, err error) {
	b.errs = append(b.errs, fmt.Errorf("pipeline %s: %s: %w", b.name, what, err))
}

func (b *Builder) addStore(name string, kind storeKind, region pool.Region) *store {
	s := &store{name: name, kind: kind, index: len(b.stores), region: region}
	b.stores = append(b.stores, s)
	return s
}

// Stage adds a message: a kernel's, one from package std, a Map, or another pipeline.
// It may use this builder's arrays and parameters, and any buffer or host slice.
//
// Stages that share memory, where one writes, run in the order in which they were
// added; but one that reads an Array which none has yet written waits for the stage
// that does. All others may run at the same time.
func (b *Builder) Stage(name string, m kernels.Message) {
	s := &stage{name: name}
	b.add(s, b.capture(s, m))
}

func (b *Builder) add(s *stage, err error) {
	switch {
	case len(b.names) > MaxStages:
		return
	case len(b.names) == MaxStages:
		err = fmt.Errorf("%w: a pipeline has at most %d stages; use Repeat, or make a stage of a smaller pipeline", kernels.ErrMessage, MaxStages)
	case b.names[s.name] || s.name == "":
		err = fmt.Errorf("%w: every stage needs a name of its own", kernels.ErrMessage)
	}
	if b.names[s.name] = true; err != nil {
		b.fail("stage "+s.name, err)
	}
	b.stages = append(b.stages, s)
}

// If adds a branch on the one element of condition. The functions add the stages of
// each side to b, and either may be nil.
func (b *Builder) If(name string, condition memory.Slice[bool], then, otherwise func()) {
	s := &stage{name: name, form: branch, bodies: [][]*stage{b.body(then), b.body(otherwise)}}
	b.add(s, b.watch(s, condition))
}

// Until adds a loop. It runs the stages that body adds to b, and then again until the
// one element of done is true. If that is still false after limit rounds, the run
// fails with ErrUnfinished.
func (b *Builder) Until(name string, done memory.Slice[bool], limit int, body func()) {
	s := &stage{name: name, form: until, rounds: limit, bodies: [][]*stage{b.body(body)}}
	err := b.watch(s, done)
	if limit < 1 {
		err = fmt.Errorf("%w: its limit is %d; allow one round or more", kernels.ErrMessage, limit)
	}
	b.add(s, err)
}

// Repeat adds a loop of so many rounds, which unlike Until waits for no result.
func (b *Builder) Repeat(name string, rounds int, body func()) {
	var err error
	if rounds < 0 {
		err = fmt.Errorf("%w: it cannot have %d rounds", kernels.ErrMessage, rounds)
	}
	b.add(&stage{name: name, form: repeat, rounds: rounds, bodies: [][]*stage{b.body(body)}}, err)
}

func (b *Builder) body(declare func()) []*stage {
	outer := b.stages
	defer func() { b.stages = outer }()
	if b.stages = nil; declare != nil {
		declare()
	}
	return b.stages
}

func (b *Builder) watch(s *stage, condition memory.Slice[bool]) error {
	if script.Unset(condition) || condition.Len() != 1 {
		return fmt.Errorf("%w: its condition must be a slice of one bool", kernels.ErrMessage)
	}
	return b.use(s, access{region: pool.RegionOf[bool](condition), read: true}, "condition")
}

// Build checks the stages and plans them. Its error has a line for each stage that is
// wrong, which matches kernels.ErrMessage for a shape that does not fit, or ErrCycle.
func (b *Builder) Build() (*Pipeline, error) {
	if b.errs != nil {
		return nil, errors.Join(b.errs...)
	}
	p := &Pipeline{name: b.name}
	var err error
	if p.plain, err = newPlan(b.stages, b.stores, false); err == nil {
		p.fused, err = newPlan(b.stages, b.stores, true)
	}
	if err != nil {
		return nil, fmt.Errorf("pipeline %s: %w", b.name, err)
	}
	p.declare(b.stores)
	return p, nil
}
