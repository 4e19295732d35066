package rings

import (
	"context"

	"github.com/granary/granary/ringkernel"
)

// Checkpoint returns once checkpoints cover all that this producer has sent, and its
// latest position is saved. It has them written now.
func (r *Ring[K, S, M, R]) Checkpoint(ctx context.Context) error {
	return r.with(func(p *place) error { return p.Checkpoint(ctx) })
}

// Advance says that a named producer has sent all that comes before a position in its
// own input, such as a Kafka offset, and nothing after. Positions never fall. It does
// not wait: the position is saved once checkpoints cover those messages.
func (r *Ring[K, S, M, R]) Advance(position int64) error {
	return r.with(func(p *place) error { return p.Advance(position) })
}

// Position returns the producer's last position that was saved, or 0. After Open it is
// where to resume.
func (r *Ring[K, S, M, R]) Position() int64 {
	if p := r.place.Load(); p != nil {
		return p.Position()
	}
	return 0
}

// Drain returns when all that this producer sent, and all that came of it on any node,
// has run and is in checkpoints, and subscribers have been given what was published. It
// is the barrier between the steps of an algorithm. It does not hold back other
// producers, and waits for the sends that they cause too.
func (r *Ring[K, S, M, R]) Drain(ctx context.Context) error {
	return r.with(func(p *place) error { return p.Drain(ctx) })
}

// Pause returns when no handler is running on any node, and none runs until some producer
// calls Resume. Sends between actors finish first. Messages queue in their producers meanwhile.
func (r *Ring[K, S, M, R]) Pause(ctx context.Context) error {
	return r.with(func(p *place) error { return p.Pause(ctx) })
}

// Resume ends a pause.
func (r *Ring[K, S, M, R]) Resume(ctx context.Context) error {
	return r.with(func(p *place) error { return p.Resume(ctx) })
}

// Close refuses new messages, does as Checkpoint does, and ends the producer and its
// subscriptions. The ring stays. If ctx ends first the producer still ends, and the
// error counts the messages that may be lost. Close may be called again.
func (r *Ring[K, S, M, R]) Close(ctx context.Context) error {
	if p := r.place.Load(); p != nil {
		return p.Close(ctx)
	}
	return nil
}

// Stats are a sharded ring's counters.
type Stats struct {
	// Stats adds up those of Devices. Load is the greatest.
	ringkernel.Stats
	// Uncovered counts this producer's messages that no checkpoint is known to cover.
	Uncovered int64 `json:"uncovered"`
	// Replayed counts those that a shard had taken and then lost with its node, so that they ran again.
	Replayed int64 `json:"replayed"`
	// Devices are those that have shards now.
	Devices []DeviceStats `json:"devices"`
}

// DeviceStats are a ring's counters on one device, since it last loaded all its shards.
// Queued includes the sends that wait for other devices.
type DeviceStats struct {
	Node   string `json:"node"`
	Device string `json:"device"`
	Shards int    `json:"shards"`
	ringkernel.Stats
}

// Stats asks every shard for the counters. Each device answers at its own moment,
// so the actors of a shard that is moving may be counted twice or not at all.
func (r *Ring[K, S, M, R]) Stats(ctx context.Context) (s Stats, err error) {
	err = r.with(func(p *place) error {
		all, err := p.Stats(ctx, p.ring)
		s.Uncovered, s.Replayed = all.Uncovered, all.Replayed
		for _, d := range all.Devices {
			s.Devices = append(s.Devices, DeviceStats{d.Node, d.Device, d.Shards, ringkernel.Stats(d.Stats)})
			s.Queued, s.Messages, s.Faults, s.Keys, s.Parks = s.Queued+d.Queued, s.Messages+d.Messages, s.Faults+d.Faults, s.Keys+d.Keys, s.Parks+d.Parks
			s.Unheard, s.FaultsDropped, s.Bytes, s.Load = s.Unheard+d.Unheard, s.FaultsDropped+d.FaultsDropped, s.Bytes+d.Bytes, max(s.Load, d.Load)
		}
		return err
	})
	return s, err
}
