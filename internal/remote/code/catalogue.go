package code

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/trial"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxEntries and maxBytes bound what a catalogue keeps, by number and by weight.
	maxEntries, maxBytes = 512, 64 << 20
	// sourceWeight is the bytes counted for one of source, which is also kept decoded and
	// as types, and nodeWeight for an instruction with its operands, a region or a site.
	sourceWeight, nodeWeight = 4, 256
	// maxCompiling bounds the sources that are compiled at once, and maxPending
	// those and the ones that wait.
	maxCompiling, maxPending = 2, 64
)

// ErrRaw means that a node does not take raw code from the network.
var ErrRaw = errors.New("the node does not run raw CUDA C, PTX or OpenCL C from the network; start it with Config.AllowRaw (--allow-raw)")

// A Catalogue is the code that a node has been sent. It drops what was used
// longest ago, and the sender then sends that again.
type Catalogue struct {
	devices  []*device.Device
	allowRaw bool
	log      *slog.Logger
	limits   trial.Limits
	turns    chan struct{}
	life     context.Context
	end      context.CancelFunc
	working  sync.WaitGroup // added to only under mu, while alive

	mu      sync.Mutex
	pending map[Hash]*slot
	done    *simplelru.LRU[Hash, *slot]
	bytes   int // the weight of those that are done
}

// A slot holds the one result of compiling some source. A refusal is kept too, so
// that source that runs into a limit costs the node that once.
type slot struct {
	result *wait.Future[*Entry]
	bytes  int // the entry's weight
	// derived is the part of that for its derivatives.
	derived int
}

// NewCatalogue returns an empty catalogue for a node's devices.
func NewCatalogue(devices []*device.Device, allowRaw bool, log *slog.Logger) *Catalogue {
	c := &Catalogue{
		devices: devices, allowRaw: allowRaw, log: log, limits: trial.Limits{Time: maxTrialTime, Memory: maxTrialMemory},
		turns: make(chan struct{}, maxCompiling), pending: make(map[Hash]*slot),
	}
	c.done, _ = simplelru.NewLRU(maxEntries, func(_ Hash, s *slot) { c.bytes -= s.bytes }) // only a size below 1 fails
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Find returns the code of a hash, or ErrUnknown. It waits if that is being compiled.
func (c *Catalogue) Find(ctx context.Context, hash []byte) (*Entry, error) {
	if len(hash) != len(Hash{}) {
		return nil, fmt.Errorf("%w: a hash has %d bytes, not %d", kernels.ErrMessage, len(Hash{}), len(hash))
	}
	c.mu.Lock()
	s := c.slot(Hash(hash))
	c.mu.Unlock()
	if s == nil {
		return nil, fmt.Errorf("%w: this node has nothing of hash %x; send the source", ErrUnknown, hash)
	}
	return s.wait(ctx)
}

// slot returns nil if the catalogue has none for a hash. The caller holds mu.
func (c *Catalogue) slot(hash Hash) *slot {
	s, _ := c.done.Get(hash)
	return cmp.Or(s, c.pending[hash])
}

func (s *slot) wait(ctx context.Context) (*Entry, error) {
	if _, err := wait.For(ctx, s.result.Done()); err != nil {
		return nil, fmt.Errorf("waiting for the compiler: %w", err)
	}
	return s.result.Result()
}

// Add checks and compiles a Code's Source, trusting nothing about it, and keeps
// the bytes. The work belongs to no caller, so it goes on when ctx ends.
func (c *Catalogue) Add(ctx context.Context, source []byte) (*Entry, error) {
	if err := checkSize(len(source)); err != nil {
		return nil, err
	}
	s, err := c.begin(sha256.Sum256(source), source, c.build)
	if err != nil {
		return nil, err
	}
	return s.wait(ctx)
}

func (c *Catalogue) begin(hash Hash, source []byte, build func(*Entry) error) (*slot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s := c.slot(hash); {
	case s != nil:
		return s, nil
	case c.life.Err() != nil:
		return nil, errClosed
	case len(c.pending) == maxPending:
		return nil, fmt.Errorf("%w: the node has its limit of %d sources waiting to be compiled; try again later", messages.ErrFull, maxPending)
	}
	s := &slot{result: wait.NewFuture[*Entry]()}
	c.pending[hash] = s
	c.working.Go(func() {
		entry, err := &Entry{Hash: hash, Source: source}, errClosed
		select {
		case c.turns <- struct{}{}:
			err = build(entry)
			<-c.turns
		case <-c.life.Done():
		}
		s.bytes = entry.weigh()
		if c.keep(hash, s, err); err != nil {
			entry = nil
		}
		s.result.Set(entry, err)
	})
	return s, nil
}

var errClosed = transport.Lost(fmt.Errorf("the node is %w", messages.ErrClosed))

func (c *Catalogue) build(e *Entry) error {
	s, err := unseal(e.Source)
	if err != nil {
		return err
	}
	if e.Name = s.Entry; s.Raw != nil {
		if !c.allowRaw {
			return fmt.Errorf("%w: %w", kernels.ErrRefused, ErrRaw)
		}
		if d := gpu.Dialect(s.Raw.Dialect); d != gpu.CUDAC && d != gpu.PTX && d != gpu.OpenCLC {
			return fmt.Errorf("%w: raw code cannot be in %.80q", kernels.ErrRefused, d)
		}
		e.raw = decodeRaw(s)
		e.Params = e.raw.Code.Params
		return nil
	}
	if e.linked = linkedAs(s); e.linked == nil { // the node's own source needs no trial
		if _, err := c.try(trialOfBundle, e.Source); err != nil {
			return err
		}
	}
	c.log.Debug("compiling", "name", e.Name, "hash", e.Hash.String(), "linked", e.linked != nil)
	return e.compile(s)
}

func (c *Catalogue) keep(hash Hash, s *slot, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, hash)
	if err != nil && !errors.Is(err, kernels.ErrRefused) { // the node's trouble, which may pass
		return
	}
	c.bytes += s.bytes
	c.done.Add(hash, s)
	c.trim()
}

// trim keeps the newest whatever it weighs, or its sender could never name it. The caller holds mu.
func (c *Catalogue) trim() {
	for c.bytes > maxBytes && c.done.Len() > 1 {
		c.done.RemoveOldest()
	}
}

// CountDerivatives follows a launch that may have made derivatives of an entry's kernel, which
// keeps them. If they alone are too much, the entry goes, and starts afresh when it is sent again.
func (c *Catalogue) CountDerivatives(e *Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, _ := c.done.Get(e.Hash)
	if s == nil {
		return
	}
	more := max(nodeWeight*e.Kernel.Derived()-s.derived, 0)
	if s.derived, s.bytes, c.bytes = s.derived+more, s.bytes+more, c.bytes+more; s.derived > maxBytes {
		c.done.Remove(e.Hash)
	}
	c.trim()
}

// Close stops the compiling, and waits for it unless ctx ends first.
func (c *Catalogue) Close(ctx context.Context) error {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	if err := wait.Group(ctx, &c.working); err != nil {
		return fmt.Errorf("a kernel is still being compiled: %w", err)
	}
	return nil
}

// Registration returns the service that Code.Install talks to.
func (c *Catalogue) Registration() transport.Registration {
	return transport.Registration{Service: &wire.Catalogue_ServiceDesc, Server: installer{Catalogue: c}, Access: transport.Clients}
}

type installer struct {
	wire.UnimplementedCatalogueServer
	*Catalogue
}

func (i installer) Install(ctx context.Context, r *wire.InstallRequest) (*wire.InstallResponse, error) {
	var e *Entry
	var err error
	if len(r.Source) == 0 {
		e, err = i.Find(ctx, r.Hash)
	} else if hash := sha256.Sum256(r.Source); string(hash[:]) != string(r.Hash) {
		err = fmt.Errorf("%w: the source has hash %x, not %.32x", kernels.ErrMessage, hash, r.Hash)
	} else {
		e, err = i.Add(ctx, r.Source)
	}
	if err != nil {
		return nil, err
	}
	response := new(wire.InstallResponse)
	for _, d := range i.devices {
		if unfit := e.RunsOn(d.Info()); unfit != nil {
			err = errors.Join(err, unfit)
		} else {
			response.Devices = append(response.Devices, d.Info().ID)
		}
	}
	if response.Devices == nil {
		return nil, err
	}
	return response, nil
}
