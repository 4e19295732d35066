package grains

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/messages"
)

const (
	maxPublication = 1 << 20
	// maxListeners bounds the grains attached to one stream, and maxTelling those
	// that are being told at once.
	maxListeners, maxTelling = 4096, 64
	// A stream keeps this much for its subscriptions, until none has fetched for logLife.
	logMessages, logBytes, logLife = 4096, 4 << 20, time.Hour
	// followWait is how long a fetch waits for news, and so holds up a hand-off.
	followWait = 250 * time.Millisecond
)

// Each stream of a topic is a grain of this kind, whose name no user can take.
var (
	streamKind = &Kind{name: "(topics)", shards: defaultShards, mailbox: 8192, window: defaultWindow, reentrant: true}
	publish    = NewMethod[publication, struct{}](streamKind, "Publish")
	attach     = NewMethod[listener, struct{}](streamKind, "Attach")
	detach     = NewMethod[listener, struct{}](streamKind, "Detach")
	follow     = NewMethod[cursor, page](streamKind, "Follow")

	errOtherType = fmt.Errorf("%w: publisher and subscriber declare the topic differently: build both from the same type", messages.ErrBadMessage)
)

func init() {
	contract.AddBuiltin(contract.Implementation(Implement(streamKind,
		func(Context) (*stream, error) { return &stream{news: make(chan struct{})}, nil },
		SaveByHand(func(s *stream) *streamRecord { return &s.saved }),
		OnActivate((*stream).open), OnDeactivate((*stream).close),
		Handle(publish, (*stream).publish), Handle(attach, (*stream).attach),
		Handle(detach, (*stream).detach), Handle(follow, (*stream).follow))))
}

type publication struct {
	Shape   uint64
	Payload []byte
}

// A listener is a method of a grain, as a caller would name it.
type listener struct {
	Kind, Key, Method string
	Shards            uint32
	Signature, Shape  uint64
}

func (l listener) is(other listener) bool {
	return l.Kind == other.Kind && l.Key == other.Key && l.Method == other.Method
}

// A cursor is a place in a log. The zero cursor asks where the end is.
type cursor struct{ Log, Position uint64 }

type page struct {
	Messages []publication
	Next     cursor
	Missed   bool
}

// A streamLog is the latest messages of a stream that has subscriptions.
type streamLog struct {
	First    cursor // the place of Messages[0]
	Messages []publication
	Bytes    int
	Fetched  time.Time
}

type streamRecord struct {
	Listeners []listener
	// Log is saved only between a deactivation and the next activation. So one
	// that is found is whole, and a subscriber can tell when one was lost.
	Log *streamLog
}

type stream struct {
	saved streamRecord
	log   *streamLog
	news  chan struct{} // closed and replaced by each message that is logged
}

func (s *stream) open(c Context) error {
	if s.log, s.saved.Log = s.saved.Log, nil; s.log == nil {
		return nil
	}
	return c.Save()
}

func (s *stream) close(Context) error {
	s.saved.Log = s.log
	return nil
}

func (s *stream) attach(c Context, l listener) (none struct{}, err error) {
	switch i := slices.IndexFunc(s.saved.Listeners, l.is); {
	case len(l.Key) > transport.MaxKey:
		return none, fmt.Errorf("%w: the grain's key has %d bytes and the limit is %d", messages.ErrTooLarge, len(l.Key), transport.MaxKey)
	case i >= 0:
		s.saved.Listeners[i] = l
	case len(s.saved.Listeners) >= maxListeners:
		return none, fmt.Errorf("%w: the stream has its limit of %d grains: use more keys", messages.ErrFull, maxListeners)
	default:
		s.saved.Listeners = append(s.saved.Listeners, l)
	}
	return none, c.Save()
}

func (s *stream) detach(c Context, l listener) (struct{}, error) {
	s.saved.Listeners = slices.DeleteFunc(s.saved.Listeners, l.is)
	return struct{}{}, c.Save()
}

// publish holds the stream until all have been told, which is what keeps their order.
func (s *stream) publish(c Context, p publication) (struct{}, error) {
	if s.log != nil && time.Since(s.log.Fetched) > logLife {
		s.log = nil
	}
	if s.log != nil {
		s.log.add(p)
		close(s.news)
		s.news = make(chan struct{})
	}
	var telling errgroup.Group
	telling.SetLimit(maxTelling)
	for _, l := range s.saved.Listeners {
		telling.Go(func() error {
			if err := l.tell(c, p); err != nil {
				return fmt.Errorf("telling %s[%.80q].%s: %w", l.Kind, l.Key, l.Method, err)
			}
			return nil
		})
	}
	return struct{}{}, telling.Wait()
}

func (l listener) tell(c Context, p publication) error {
	if l.Shape != p.Shape {
		return errOtherType
	}
	slot := transport.NewSlot()
	defer slot.Free()
	slot.Kind, slot.Key, slot.Method, slot.Signature = l.Kind, l.Key, l.Method, l.Signature
	slot.Tell, slot.Payload = true, append(slot.Payload, p.Payload...)
	if failure := contract.Send(c, c, l.Shards, slot); failure != nil {
		return failure
	}
	return nil
}

func (s *stream) follow(c Context, at cursor) (page, error) {
	if s.log != nil && at == s.log.end() {
		news := s.news
		err := c.Await(func() error {
			select {
			case <-news:
			case <-time.After(followWait):
			}
			return nil
		})
		if err != nil {
			return page{}, err
		}
	}
	if s.log == nil {
		s.log = &streamLog{First: cursor{Log: rand.Uint64() | 1}}
	}
	l := s.log
	l.Fetched = time.Now()
	switch skip := at.Position - l.First.Position; {
	case at == cursor{}:
		return page{Next: l.end()}, nil
	case at.Log != l.First.Log || skip > uint64(len(l.Messages)): // as it is if it wrapped below zero
		return page{l.Messages, l.end(), true}, nil
	default:
		return page{l.Messages[skip:], l.end(), false}, nil
	}
}

func (l *streamLog) end() cursor {
	return cursor{l.First.Log, l.First.Position + uint64(len(l.Messages))}
}

func (l *streamLog) add(p publication) {
	l.Messages, l.Bytes = append(l.Messages, p), l.Bytes+len(p.Payload)
	for len(l.Messages) > logMessages || l.Bytes > logBytes {
		l.Bytes -= len(l.Messages[0].Payload)
		l.Messages[0], l.Messages = publication{}, l.Messages[1:]
		l.First.Position++
	}
}
