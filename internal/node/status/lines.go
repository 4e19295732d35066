package status

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// idleFor is how long a node keeps what it has gathered, and its lines, once nobody looks.
const idleFor = 30 * time.Second

// lines are a reporter's connections to other nodes. They are not the router's, which takes
// a failure for a reason to evict a node, and keeps each connection for good.
type lines struct {
	dial func(address string) (*transport.Channel, func(), error)

	mu     sync.Mutex
	open   map[string]*line // by instance
	closed bool
}

type line struct {
	*transport.Channel
	hangUp func()
	used   time.Time
}

// use makes a call. A line that fails is dropped, so that the next call does not wait out gRPC's backoff.
func (l *lines) use(to *messages.Node, call func(*transport.Channel) error) error {
	found, err := l.to(to)
	if err != nil {
		return err
	}
	if err = call(found.Channel); err != nil && !errors.Is(err, context.Canceled) {
		l.drop(func(other *line) bool { return other == found })
	}
	return err
}

func (l *lines) to(node *messages.Node) (*line, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, messages.ErrClosed
	}
	if l.open[node.Instance] == nil {
		channel, hangUp, err := l.dial(node.Address) // it does not wait
		if err != nil {
			return nil, err
		}
		l.open[node.Instance] = &line{Channel: channel, hangUp: hangUp}
	}
	l.open[node.Instance].used = time.Now()
	return l.open[node.Instance], nil
}

func (l *lines) drop(pick func(*line) bool) {
	var dropped []*line
	l.mu.Lock()
	for instance, one := range l.open {
		if pick(one) {
			dropped = append(dropped, one)
			delete(l.open, instance)
		}
	}
	l.mu.Unlock()
	for _, one := range dropped {
		one.hangUp()
	}
}

func (l *lines) tidy() { l.drop(func(one *line) bool { return time.Since(one.used) > idleFor }) }

func (l *lines) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.drop(func(*line) bool { return true })
}
