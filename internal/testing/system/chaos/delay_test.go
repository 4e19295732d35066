//go:build chaos && linux

package chaos

import (
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A slowNetwork stands in for a bridge, and holds each packet back. Not every kernel has netem,
// so its ports are TUN devices, between which this process routes.
type slowNetwork struct {
	delay time.Duration
	ports sync.Map // *os.File by netip.Addr
}

type packet struct {
	due  time.Time
	data []byte
}

// plug makes a device, in this network namespace, that gets the packets for an address.
func (g *grid) plug(name, ip string) {
	const mtu, inFlight, destination = 9000, 4096, 16
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	g.check(err)
	request, err := unix.NewIfreq(name)
	g.check(err)
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	g.check(unix.IoctlIfreq(fd, unix.TUNSETIFF, request))
	port, wire := os.NewFile(uintptr(fd), name), make(chan packet, inFlight)
	g.check(configure("ip link set dev " + name + " mtu 9000"))
	g.slow.ports.Store(netip.MustParseAddr(ip), port)
	go func() {
		defer close(wire)
		for data := make([]byte, mtu); ; {
			n, err := port.Read(data)
			if err != nil { // the device has gone with its namespace
				return
			}
			if data[0]>>4 == 4 {
				wire <- packet{time.Now().Add(g.slow.delay), slices.Clone(data[:n])}
			}
		}
	}()
	go func() {
		for p := range wire {
			time.Sleep(time.Until(p.due))
			if to, ok := g.slow.ports.Load(netip.AddrFrom4([4]byte(p.data[destination:]))); ok {
				_, _ = to.(*os.File).Write(p.data) // that host may be dead
			}
		}
	}()
}
