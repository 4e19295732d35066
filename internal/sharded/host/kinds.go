package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/placement"
	"github.com/granary/granary/internal/sharded"
	"github.com/granary/granary/internal/sharded/format1"
	"github.com/granary/granary/internal/sharded/registry"
	"github.com/granary/granary/internal/sharded/schema"
	"github.com/granary/granary/messages"
)

const (
	// forgetKinds is how long a node remembers what placement needs of a ring that it has not read again.
	forgetKinds = 10 * time.Minute
	// maxRefusals bounds the refusals that are read.
	maxRefusals = 4096
)

type cachedKind struct {
	terms *placement.DynamicKind
	read  time.Time
}

var registryKind = &placement.DynamicKind{Kind: &messages.Kind{Name: sharded.RegistryKind, Shards: 1}, Host: registry.HostKind, Earlier: sharded.RegistryKind}

// DynamicKind implements mesh.DynamicHost.
func (h *Host) DynamicKind(kind string) *placement.DynamicKind {
	if kind == sharded.RegistryKind {
		return registryKind
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if k, known := h.known[kind]; known {
		return k.terms
	}
	return new(placement.DynamicKind)
}

// Learn implements mesh.DynamicHost.
func (h *Host) Learn(ctx context.Context, kind string, shards uint32) *fault.Error {
	if kind == sharded.RegistryKind {
		return nil
	}
	switch d, err := h.learn(ctx, kind); {
	case errors.Is(err, messages.ErrBadState) || isGone(err):
		return fault.Refused(err)
	case err != nil:
		return fault.Moved(err)
	case d.Shards() != int(shards):
		return fault.Refused(fmt.Errorf("%w: ring %q has %d shards, not %d", messages.ErrBadMessage, d.Name, d.Shards(), shards))
	}
	return nil
}

// A gone error means that a kind will never be used again.
type gone struct{ error }

func (g gone) Unwrap() error { return g.error }

func isGone(err error) bool {
	_, is := errors.AsType[gone](err)
	return is
}

// definitionOf returns a ring as the shards of a kind see it.
func (h *Host) definitionOf(ctx context.Context, kind string) (*schema.Definition, error) {
	d, err := format1.ReadDefinition(ctx, h.store, schema.NameIn(kind))
	switch {
	case err != nil:
		return nil, err
	case d == nil || d.Deleted || !d.Owns(kind):
		return nil, gone{sharded.ErrGone(schema.NameIn(kind))}
	case d.Program() == nil:
		return nil, errors.New("the ring is being made")
	case d.Kind() == kind:
		return d, nil
	case d.Hold.GetGeneration() != 0 && d.KindOf(d.Hold.Generation) == kind:
		return d.Staged(), nil
	}
	return nil, gone{sharded.ErrSuperseded}
}

// learn reads the definition and the needs of a kind.
func (h *Host) learn(ctx context.Context, kind string) (*schema.Definition, error) {
	began := time.Now()
	d, err := h.definitionOf(ctx, kind)
	if isGone(err) {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.known, kind)
	}
	if err != nil {
		return nil, err
	}
	terms := registry.KindOf(d, d.Program())
	if format1.Unconverted(d) {
		terms.Earlier = sharded.RegistryKind
	}
	if err := h.readRefusals(ctx, d, terms.Refusals); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	old, known := h.known[kind]
	if !known {
		maps.DeleteFunc(h.known, func(_ string, k cachedKind) bool { return began.Sub(k.read) > forgetKinds })
	}
	if old.read.Before(began) {
		h.known[kind] = cachedKind{terms, began}
	}
	return d, nil
}

// refusal is a device's record of why it does not take a ring at some revision. It lasts for a term.
func refusal(d placement.DeviceID, revision uint64, reason string, term time.Duration) store.Record {
	return store.Record{RecordID: store.RecordID{Key: "declined", Class: store.Receipt, Name: d.Instance + " " + d.Device}, Value: fmt.Append(nil, revision, " ", reason), Left: term}
}

func (h *Host) readRefusals(ctx context.Context, d *schema.Definition, into map[placement.DeviceID]string) error {
	found, err := h.store.List(ctx, d.Kind(), refusal(placement.DeviceID{}, 0, "", 0).RecordID, maxRefusals)
	for i := 0; i < len(found) && err == nil; i++ {
		instance, device, _ := strings.Cut(found[i].Name, " ")
		number, reason, _ := strings.Cut(string(found[i].Value), " ")
		if revision, _ := strconv.ParseUint(number, 10, 64); found[i].Left <= 0 {
			_, err = h.store.Expire(ctx, d.Kind(), maxRefusals)
		} else if revision >= d.Pardon {
			into[placement.DeviceID{Instance: instance, Device: device}] = reason
		}
	}
	return err
}
