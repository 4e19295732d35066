package code

import (
	"container/list"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/device"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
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
	limits   limits
	turns    chan struct{}
	life     context.Context
	end      context.CancelFunc
	working  sync.WaitGroup // added to only under mu, while alive

	mu      sync.Mutex
	slots   map[Hash]*slot
	recent  list.List // of the slots that are done, the latest first
	bytes   int
	pending int
}

// A slot holds the one result of compiling some source. A refusal is kept too, so
// that source that runs into a limit costs the node that once.
type slot struct {
	done  chan struct{}
	entry *Entry
	err   error
	place *list.Element
	bytes int // the entry's weight
}

// NewCatalogue returns an empty catalogue for a node's devices.
func NewCatalogue(devices []*device.Device, allowRaw bool, log *slog.Logger) *Catalogue {
	c := &Catalogue{
		devices: devices, allowRaw: allowRaw, log: log, limits: limits{maxTrialTime, maxTrialMemory},
		turns: make(chan struct{}, maxCompiling), slots: make(map[Hash]*slot),
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Find returns the code of a hash, or ErrUnknown. It waits if that is being compiled.
func (c *Catalogue) Find(ctx context.Context, hash []byte) (*Entry, error) {
	if len(hash) != len(Hash{}) {
		return nil, fmt.Errorf("%w: a hash has %d bytes, not %d", kernels.ErrMessage, len(Hash{}), len(hash))
	}
	c.mu.Lock()
	s := c.slots[Hash(hash)]
	if s != nil && s.place != nil {
		c.recent.MoveToFront(s.place)
	}
	c.mu.Unlock()
	if s == nil {
		return nil, fmt.Errorf("%w: this node has nothing of hash %x; send the source", ErrUnknown, hash)
	}
	return s.wait(ctx)
}

func (s *slot) wait(ctx context.Context) (*Entry, error) {
	select {
	case <-s.done:
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting for the compiler: %w", ctx.Err())
	}
	if s.err != nil {
		return nil, s.err
	}
	return s.entry, nil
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
	switch s := c.slots[hash]; {
	case s != nil:
		if s.place != nil {
			c.recent.MoveToFront(s.place)
		}
		return s, nil
	case c.life.Err() != nil:
		return nil, errClosed
	case c.pending == maxPending:
		return nil, fmt.Errorf("%w: the node has its limit of %d sources waiting to be compiled; try again later", messages.ErrFull, maxPending)
	}
	s := &slot{done: make(chan struct{}), entry: &Entry{Hash: hash, Source: source}}
	c.slots[hash] = s
	c.pending++
	c.working.Go(func() {
		defer close(s.done)
		select {
		case c.turns <- struct{}{}:
			s.err = build(s.entry)
			<-c.turns
		case <-c.life.Done():
			s.err = errClosed
		}
		c.keep(s)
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
		if _, err := c.limits.try(c.life, trialOfBundle, e.Source); err != nil {
			return err
		}
	}
	c.log.Debug("compiling", "name", e.Name, "hash", e.Hash.String(), "linked", e.linked != nil)
	return e.compile(s)
}

func (c *Catalogue) keep(s *slot) {
	s.bytes = s.entry.weigh()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending--
	if s.err != nil && !errors.Is(s.err, kernels.ErrRefused) { // the node's trouble, which may pass
		delete(c.slots, s.entry.Hash)
		return
	}
	s.place = c.recent.PushFront(s)
	c.bytes += s.bytes
	// The newest stays whatever it weighs, or its sender could never name it.
	for c.recent.Len() > maxEntries || c.bytes > maxBytes && c.recent.Len() > 1 {
		oldest := c.recent.Remove(c.recent.Back()).(*slot)
		delete(c.slots, oldest.entry.Hash)
		c.bytes -= oldest.bytes
	}
}

// Close stops the compiling, and waits for it unless ctx ends first.
func (c *Catalogue) Close(ctx context.Context) error {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	stopped := make(chan struct{})
	go func() {
		c.working.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("a kernel is still being compiled: %w", ctx.Err())
	}
}

// Offer returns the service that Code.Install talks to.
func (c *Catalogue) Offer() transport.Offer {
	return transport.Offer{Service: &wire.Catalogue_ServiceDesc, Server: installer{Catalogue: c}, Access: transport.Clients}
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
