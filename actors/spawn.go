package actors

import (
	"context"
	"log/slog"

	"github.com/granary/granary/internal/base/actor"
	"github.com/granary/granary/internal/device"
)

// spawn runs a device's supervisor in an actor system of its own.
func spawn(s *device.Supervisor, log *slog.Logger) (device.Mailbox, error) {
	system := actor.NewSystem(log)
	ref, err := actor.Spawn[device.Message](system, behavior{s})
	return mailbox{ref, system}, err
}

type mailbox struct {
	*actor.Ref[device.Message]
	system *actor.System
}

func (m mailbox) Close(ctx context.Context) error { return m.system.Close(ctx) }

type behavior struct{ *device.Supervisor }

func (b behavior) Started(self *actor.Ref[device.Message]) { b.Supervisor.Started(self) }

func (b behavior) Failed(f actor.Failure) actor.Directive {
	b.Supervisor.Failed(f.Reason)
	return actor.Restart
}

// Dropped has nothing to do, since Failed never stops the actor.
func (behavior) Dropped(device.Message) {}
