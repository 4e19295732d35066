package gossip

import (
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	// cipherVersion is the only one that nodes send. It is the first byte of a
	// packet, and follows a type and a length on a stream.
	cipherVersion, streamVersionAt = 1, 5
	// bindTries is how often a free TCP port may turn out to be taken for UDP.
	bindTries = 10
)

var errVersion = errors.New("it is not encrypted in the way that nodes use")

// A filter keeps the older form of encrypted message from memberlist. The byte that
// names the form is not authenticated, and a genuine message in which it has been
// changed makes memberlist panic while it strips padding that is not there.
type filter struct {
	*memberlist.NetTransport
	packets chan *memberlist.Packet
	streams chan net.Conn
	done    chan struct{}
	running sync.WaitGroup
}

// addFilter opens the ports that m names, as memberlist would, and puts a filter on them.
func addFilter(m *memberlist.Config, log *slog.Logger) error {
	config := &memberlist.NetTransportConfig{BindAddrs: []string{m.BindAddr}, BindPort: m.BindPort, Logger: m.Logger}
	inner, err := memberlist.NewNetTransport(config)
	for try := 1; err != nil && m.BindPort == 0 && try < bindTries; try++ {
		inner, err = memberlist.NewNetTransport(config)
	}
	if err != nil {
		return err
	}
	s := &filter{NetTransport: inner, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn), done: make(chan struct{})}
	s.running.Go(func() {
		relay(inner.PacketCh(), s.packets, s.done, func(p *memberlist.Packet) (*memberlist.Packet, bool) {
			ok := len(p.Buf) > 0 && p.Buf[0] == cipherVersion
			if !ok {
				log.Warn("gossip", "detail", "dropped a packet: "+errVersion.Error(), "from", p.From.String())
			}
			return p, ok
		})
	})
	s.running.Go(func() {
		relay(inner.StreamCh(), s.streams, s.done, func(c net.Conn) (net.Conn, bool) { return &filteredConn{Conn: c}, true })
	})
	m.Transport, m.BindPort, m.AdvertisePort = s, inner.GetAutoBindPort(), inner.GetAutoBindPort()
	return nil
}

func relay[T any](from <-chan T, to chan<- T, done <-chan struct{}, pass func(T) (T, bool)) {
	for {
		select {
		case item := <-from:
			if item, ok := pass(item); ok {
				select {
				case to <- item:
				case <-done:
				}
			}
		case <-done:
			return
		}
	}
}

func (s *filter) PacketCh() <-chan *memberlist.Packet { return s.packets }
func (s *filter) StreamCh() <-chan net.Conn           { return s.streams }

// DialAddressTimeout is the only way in which memberlist dials a transport that has it.
func (s *filter) DialAddressTimeout(a memberlist.Address, timeout time.Duration) (net.Conn, error) {
	conn, err := s.NetTransport.DialAddressTimeout(a, timeout)
	if err != nil {
		return nil, err
	}
	return &filteredConn{Conn: conn}, nil
}

func (s *filter) Shutdown() error {
	err := s.NetTransport.Shutdown() // first, since its readers may be waiting for the relays
	close(s.done)
	s.running.Wait()
	return err
}

// A filteredConn stream carries one message each way.
type filteredConn struct {
	net.Conn
	read      int
	encrypted bool
}

func (c *filteredConn) Read(b []byte) (int, error) {
	const encryptedType = 10 // memberlist refuses any other itself, with a better reason
	n, err := c.Conn.Read(b)
	if c.read == 0 && n > 0 {
		c.encrypted = b[0] == encryptedType
	}
	if at := streamVersionAt - c.read; c.encrypted && 0 <= at && at < n && b[at] != cipherVersion {
		return 0, errors.Join(errVersion, c.Close())
	}
	c.read += n
	return n, err
}
