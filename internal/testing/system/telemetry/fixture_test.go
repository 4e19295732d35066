package telemetry_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/cli"
	"github.com/granary/granary/grains"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
)

const asNodeVariable, asCommandVariable = "TELEMETRY_TEST_AS_NODE", "TELEMETRY_TEST_AS_COMMAND"

// TestMain lets the test binary stand in for a user's own node binary.
func TestMain(m *testing.M) {
	if os.Getenv(asNodeVariable) != "" {
		go func() { // the pipe closes if the test dies
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(2)
		}()
		cli.Main(books, desks)
	} else if os.Getenv(asCommandVariable) != "" {
		cli.Main()
	}
	if err := flag.Set("test.parallel", "4"); err != nil { // they mostly wait
		panic(err)
	}
	m.Run()
}

var (
	bookKind = grains.NewKind("book", grains.ShardPerKey())
	reprice  = grains.NewMethod[int, float32](bookKind, "Reprice")
	deskKind = grains.NewKind("desk", grains.ShardPerKey())
	quote    = grains.NewMethod[int, float32](deskKind, "Quote")

	books = grains.Implement(bookKind, stateless, grains.Handle(reprice, func(_ *struct{}, c grains.Context, n int) (float32, error) {
		if n <= 0 {
			return 0, errors.New("no prices \xff")
		}
		x := make([]float32, n)
		x[0] = 21
		err := c.Device().Run(c, DoubleMsg{Over: kernels.Range(n), X: memory.Host(x)})
		return x[0], err
	}))
	desks = grains.Implement(deskKind, stateless, grains.Handle(quote, func(_ *struct{}, c grains.Context, n int) (float32, error) {
		return reprice.Call(c, c, c.Key(), n)
	}))
)

func stateless(grains.Context) (*struct{}, error) { return new(struct{}), nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("never saw %s", what)
		}
	}
}

func serve(t *testing.T, node *granary.Node) string {
	server := httptest.NewServer(node.Handler())
	t.Cleanup(server.Close)
	return server.URL
}

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	return send(t, http.DefaultTransport, request)
}

func send(t *testing.T, by http.RoundTripper, request *http.Request) (status int, body string) {
	t.Helper()
	request.Close = true
	response, err := by.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(read)
}

// runJob doubles 40 numbers in 4 chunks.
func runJob(ctx context.Context, t *testing.T, from grains.Caller) {
	t.Helper()
	must(t, jobs.Each(ctx, from, 40, func(ctx context.Context, c jobs.Chunk) error {
		return c.Run(ctx, DoubleMsg{Over: kernels.Range(c.Len()), X: memory.Host(make([]float32, c.Len()))})
	}, jobs.ChunkSize(10)))
}

func openRing(t *testing.T, from grains.Caller, name string) *rings.Ring[uint64, int64, int64, int64] {
	t.Helper()
	ring, err := rings.Open[uint64](t.Context(), from, name, TallyRing, rings.Options{Shards: 4})
	must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = ring.Close(ctx) // its nodes may have gone
	})
	return ring
}
