package telemetry_test

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/node/telemetry"
)

type certs struct{ node, client string }

func issue(t *testing.T) certs {
	holders, err := trust.Issue(t.TempDir(), time.Hour)
	must(t, err)
	return certs{holders[0].Dir, holders[1].Dir}
}

func (c certs) dialling(t *testing.T) *tls.Config {
	id, err := trust.Load(c.client, trust.Client, slog.Default())
	must(t, err)
	return id.Dialling()
}

// offLoopback has requests seem to have come to another address of the machine.
func offLoopback(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})))
	})
}

func TestWhoSeesMoreThanHealth(t *testing.T) {
	t.Parallel()
	ours, theirs := issue(t), issue(t)
	start := func(c granary.Config) *granary.Node {
		c.Devices = []string{"go"}
		return granarytest.Start(t, 0).Add(c)
	}
	plain, insecure, secured := start(granary.Config{}), start(granary.Config{Insecure: true}), start(granary.Config{Certs: ours.node, Insecure: true})
	const key = "a-users-key"
	for _, node := range []*granary.Node{plain, insecure, secured} {
		ring, err := rings.Open[string](t.Context(), node, "sums", TallyRing, rings.Options{Shards: 1})
		must(t, err)
		if _, err := ring.Ask(t.Context(), key, 0); err == nil {
			t.Fatal("no fault for a division by zero")
		}
		must(t, ring.Close(t.Context()))
	}
	for _, node := range []*granary.Node{plain, insecure, secured} {
		url := serve(t, node)
		eventually(t, "the fault", func() bool { _, body := get(t, url+"/status.json"); return len(decodePage(t, body).Faults) == 1 })
	}
	// Of those who are served, these could also call the node.
	readers := []string{"loopback", "localhost", "IPv6", "away with a certificate"}
	known, anonymous, foreign := ours.dialling(t), ours.dialling(t), ours.dialling(t)
	anonymous.GetClientCertificate, foreign.GetClientCertificate = nil, theirs.dialling(t).GetClientCertificate
	cases := []struct {
		name    string
		node    *granary.Node
		away    bool
		host    string
		tls     *tls.Config
		allowed bool
	}{
		{"loopback", plain, false, "", nil, true},
		{"localhost", plain, false, "LOCALHOST:1", nil, true},
		{"IPv6", plain, false, "[::1]:1", nil, true},
		{"a foreign name", plain, false, "rebound.example:1", nil, false},
		{"a name that starts alike", plain, false, "127.0.0.1.example", nil, false},
		{"a foreign name, insecure", insecure, false, "localhost.example", nil, false},
		{"loopback with certificates", secured, false, "", nil, true},
		{"away", plain, true, "", nil, false},
		{"away and insecure", insecure, true, "node.example", nil, true},
		{"away in the clear, with certificates", secured, true, "", nil, false},
		{"away with a certificate", secured, true, "node.example", known, true},
		{"away with none", secured, true, "", anonymous, false},
		{"away with another cluster's", secured, true, "", foreign, false},
		{"through a proxy on loopback with none", secured, false, "", anonymous, false},
	}
	id, err := trust.Load(ours.node, trust.Node, slog.Default())
	must(t, err)
	accepting, err := id.Accepting("http/1.1").GetConfigForClient(nil)
	must(t, err)
	accepting.ClientAuth = tls.RequestClientCert // a program's own server need verify nothing
	for _, closed := range []bool{false, true} {
		for _, c := range cases {
			handler := c.node.Handler().(*telemetry.Monitor).WithProfiles()
			if c.away {
				handler = offLoopback(handler)
			}
			server := httptest.NewUnstartedServer(handler)
			if server.TLS = accepting; c.tls != nil {
				server.StartTLS()
			} else {
				server.Start()
			}
			ask := func(path string) (int, string) {
				request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+path, nil)
				must(t, err)
				request.Host = c.host
				return send(t, &http.Transport{TLSClientConfig: c.tls}, request)
			}
			for _, path := range []string{"/", "/status.js", "/status.json", "/metrics", "/debug/pprof/", "/debug/pprof/heap"} {
				if status, body := ask(path); status != map[bool]int{true: 200, false: 403}[c.allowed] {
					t.Errorf("%s: %s has status %d: %.200s", c.name, path, status, body)
				}
			}
			if _, body := ask("/status.json"); c.allowed {
				p, reads := decodePage(t, body), slices.Contains(readers, c.name)
				if len(p.Faults) != 1 || p.Keys != reads || strings.Contains(body, key) != reads || (p.Faults[0].Reason != "") != reads {
					t.Errorf("%s: keys are shown (%v), with the faults %+v", c.name, p.Keys, p.Faults)
				}
			}
			health, _ := ask("/healthz")
			readiness, reason := ask("/readyz")
			if health != 200 || readiness != map[bool]int{false: 200, true: 503}[closed] || strings.Contains(reason, "leaving") != (closed && c.allowed) {
				t.Errorf("%s: health %d, readiness %d %q", c.name, health, readiness, reason)
			}
			server.Close()
		}
		for _, node := range []*granary.Node{plain, insecure, secured} {
			must(t, node.Close(t.Context()))
		}
	}
}

func TestProfiles(t *testing.T) {
	node := granarytest.Start(t, 0).Add(granary.Config{Devices: []string{"go"}})
	if status, _ := get(t, serve(t, node)+"/debug/pprof/"); status != 404 {
		t.Errorf("unasked for, profiles have status %d", status)
	}
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/debug/pprof/", nil)); pattern != "" {
		t.Error("profiles are on the program's default mux")
	}
	server := httptest.NewUnstartedServer(node.Handler().(*telemetry.Monitor).WithProfiles())
	server.Config.WriteTimeout = 900 * time.Millisecond // shorter than a recording
	server.Start()
	defer server.Close()
	for path, want := range map[string]string{
		"profile?seconds=1": "\x1f\x8b", "profile?seconds=301": "seconds must", "trace?seconds=x": "seconds must",
		"cmdline": "there is no such", "heap?seconds=5": "this profile takes", "goroutine?debug=1": "goroutine profile",
	} {
		if _, body := get(t, server.URL+"/debug/pprof/"+path); !strings.HasPrefix(body, want) {
			t.Errorf("%s: %.80q", path, body)
		}
	}
}
