package cli

import (
	"context"
	"crypto/tls"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/base/lograte"
	"github.com/granary/granary/internal/cluster/bind"
	"github.com/granary/granary/internal/cluster/trust"
)

const maxHTTPHeader = 16 << 10

// listenHTTP opens the port for the node's handler. Off loopback, a node with
// certificates speaks TLS. It lets in probes, which have none to show, and the
// handler tells them nothing but its health.
func listenHTTP(config granary.Config, address string, listen func(string, netip.AddrPort) (net.Listener, error)) (net.Listener, error) {
	resolved, err := bind.Resolve("http", address, config.Certs != "" || config.Insecure)
	if err != nil {
		return nil, err
	}
	if resolved.Addr().IsLoopback() || config.Certs == "" {
		return listen("http", resolved)
	}
	// The node reads the same files, and it does the logging.
	id, err := trust.Load(config.Certs, trust.Node, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	listener, err := listen("http", resolved)
	if err != nil {
		return nil, err
	}
	return tls.NewListener(listener, id.Requesting("http/1.1")), nil
}

// serveHTTP also logs connections that send something and yet never reach a
// handler, which net/http answers with 400 and tells nobody about.
func serveHTTP(server *http.Server, listener net.Listener) error {
	var unserved sync.Map // of connections, from their first byte until a handler runs
	type connKey struct{}
	handler := server.Handler
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		unserved.Delete(r.Context().Value(connKey{}))
		handler.ServeHTTP(w, r)
	})
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateActive {
			unserved.Store(c, nil)
		} else if _, refused := unserved.LoadAndDelete(c); refused {
			server.ErrorLog.Printf("malformed request from %s", c.RemoteAddr())
		}
	}
	return server.Serve(listener)
}

// complaints returns a log for net/http. Its lines can quote an outsider, so they
// go in a field, which every format escapes, and at a bounded rate.
func complaints(to *slog.Logger) *log.Logger { return log.New(complaint{lograte.Limit(to)}, "", 0) }

type complaint struct{ *slog.Logger }

func (c complaint) Write(line []byte) (int, error) {
	c.Warn("http", "detail", strings.TrimPrefix(strings.TrimSpace(string(line)), "http: "))
	return len(line), nil
}
