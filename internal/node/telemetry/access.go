package telemetry

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/granary/granary/internal/cluster/trust"
)

// Access is a node's rule for who may see more than its health. It goes by each
// request's own connection, so it holds on any server.
type Access struct {
	// Identity is nil on a node with no certificates.
	Identity *trust.Identity
	Insecure bool
	// Listen is where the node takes calls.
	Listen netip.Addr
}

// Guard serves next to those who may see it.
func (a Access) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if why := a.refusal(r); why != "" {
			w.Header().Set("Connection", "close") // so that a renewed certificate is shown next time
			http.Error(w, why, http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// refusal returns why a request may not be served, or "".
func (a Access) refusal(r *http.Request) string {
	loopback := false
	switch local := r.Context().Value(http.LocalAddrContextKey).(type) {
	case *net.TCPAddr:
		loopback = local.IP.IsLoopback()
	case *net.UnixAddr:
		return "" // the socket's file says who may
	}
	switch {
	case a.Identity != nil && (r.TLS != nil || !loopback):
		if !a.Identity.Knows(r.TLS) {
			return "this needs HTTPS, and a node's or client's certificate from the certs command"
		}
	case loopback:
		// A web page can have its own name resolve to 127.0.0.1, and then read
		// this port through its visitor's browser. It cannot change the Host.
		if !namesLoopback(r.Host) {
			return "on loopback the Host must be localhost or a loopback address"
		}
	case !a.Insecure:
		return "off loopback this needs a node with Config.Certs (--certs) or Config.Insecure (--insecure)"
	}
	return ""
}

// readsRings reports whether a request that is served could also have read the rings, and so may see their keys.
// That takes a certificate if the node has one, and otherwise a way to its listen port.
func (a Access) readsRings(r *http.Request) bool {
	if a.Identity != nil {
		return r.TLS != nil && a.Identity.Knows(r.TLS)
	} else if r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != "" { // a proxy's caller may be anywhere
		return false
	}
	switch local := r.Context().Value(http.LocalAddrContextKey).(type) {
	case *net.TCPAddr:
		return local.IP.IsLoopback() || a.Listen.IsUnspecified() || local.AddrPort().Addr().Unmap() == a.Listen.Unmap()
	case *net.UnixAddr:
		return true
	}
	return false
}

func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	// A wildcard is what a node that listens on one prints as its address.
	return strings.EqualFold(name, "localhost") || err == nil && (address.IsLoopback() || address.IsUnspecified())
}
