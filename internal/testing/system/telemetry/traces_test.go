package telemetry_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary"
)

// A collector takes OTLP on loopback, by HTTP and by gRPC.
type collector struct {
	collect.UnimplementedTraceServiceServer
	httpURL, grpcURL string

	mu    sync.Mutex
	spans map[string]span // by id
}

type span struct {
	*otlp.Span
	service string
}

func newCollector(t *testing.T) *collector {
	c := &collector{spans: make(map[string]span)}
	byHTTP := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var batch collect.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err := errors.Join(err, proto.Unmarshal(body, &batch)); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s: %v", r.URL, err)
		}
		_, _ = c.Export(r.Context(), &batch) // it never fails
	}))
	t.Cleanup(byHTTP.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	byGRPC := grpc.NewServer()
	collect.RegisterTraceServiceServer(byGRPC, c)
	go func() { _ = byGRPC.Serve(listener) }() // it ends with Stop
	t.Cleanup(byGRPC.Stop)
	c.httpURL, c.grpcURL = byHTTP.URL, "http://"+listener.Addr().String()
	return c
}

func (c *collector) Export(_ context.Context, batch *collect.ExportTraceServiceRequest) (*collect.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, from := range batch.ResourceSpans {
		service := ""
		for _, a := range from.Resource.Attributes {
			if a.Key == "service.name" {
				service = a.Value.GetStringValue()
			}
		}
		for _, scope := range from.ScopeSpans {
			for _, s := range scope.Spans {
				c.spans[string(s.SpanId)] = span{s, service}
			}
		}
	}
	return new(collect.ExportTraceServiceResponse), nil
}

// paths returns the way from its trace's root to each span.
func (c *collector) paths() (all []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, leaf := range c.spans {
		var steps []string
		for s := leaf; s.Span != nil && string(s.TraceId) == string(leaf.TraceId); s = c.spans[string(s.ParentSpanId)] {
			steps = append(steps, s.service+":"+s.Name+map[bool]string{true: "!"}[s.Status.GetCode() == otlp.Status_STATUS_CODE_ERROR])
		}
		slices.Reverse(steps)
		all = append(all, strings.Join(steps, " > "))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// A process is a running "start". Its exported fields come from its log.
type process struct {
	Message, Listen, HTTP string
	cmd                   *exec.Cmd
}

func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], slices.Concat([]string{
		"start", "--listen", "127.0.0.1:0", "--gossip", "127.0.0.1:0", "--http", "127.0.0.1:0",
		"--log-format", "json", "--data-dir", t.TempDir(), "--device", "cpu", "--lease", "30s",
	}, args)...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL_") })
	cmd.Env = slices.Concat(inherited, env, []string{asNodeVariable + "=1"})
	_, err := cmd.StdinPipe()
	must(t, err)
	return cmd
}

func startProcess(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	p := &process{cmd: command(t, env, args...)}
	stderr, err := p.cmd.StderrPipe()
	must(t, errors.Join(err, p.cmd.Start()))
	t.Cleanup(func() { _ = p.cmd.Wait() }) // killed by then, through the context
	for lines := bufio.NewScanner(stderr); p.Message != "serving"; {
		if !lines.Scan() || json.Unmarshal(lines.Bytes(), p) != nil {
			t.Fatalf("the node did not start: %s", lines.Text())
		}
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	return p
}

func (p *process) connect(t *testing.T) *granary.Client {
	client, err := granary.Connect(t.Context(), p.Listen)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// stop has the node send its last spans.
func (p *process) stop(t *testing.T) {
	must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	must(t, p.cmd.Wait())
}

func TestOneTraceSpansTwoProcesses(t *testing.T) {
	c := newCollector(t)
	node := startProcess(t, []string{"OTEL_SERVICE_NAME=node", "OTEL_BSP_SCHEDULE_DELAY=50"}, "--otlp-endpoint", c.httpURL, "--pprof")
	client := node.connect(t)
	if status, _ := get(t, "http://"+node.HTTP+"/debug/pprof/"); status != 200 {
		t.Errorf("with --pprof, profiles have status %d", status)
	}
	ring := openRing(t, client, "sums")

	exporter, err := otlptracehttp.New(t.Context(), otlptracehttp.WithEndpointURL(c.httpURL+"/v1/traces"))
	must(t, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter), sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "caller"))))
	defer otel.SetTracerProvider(otel.GetTracerProvider())
	otel.SetTracerProvider(provider)

	unsampled := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	_, err = quote.Call(trace.ContextWithSpanContext(t.Context(), unsampled), client, "k", 8)
	must(t, err)

	ctx, root := provider.Tracer("test").Start(t.Context(), "root")
	_, err = quote.Call(ctx, client, "k", 8)
	must(t, err)
	if _, err := reprice.Call(ctx, client, "k", 0); err == nil {
		t.Error("no error")
	}
	runJob(ctx, t, client)
	_, err = ring.Ask(ctx, 1, 1)
	must(t, err)
	root.End()

	want := []string{
		"caller:root > caller:desk/Quote > node:desk/Quote > node:book/Reprice > node:book/Reprice > node:kernel Double",
		"caller:root > caller:book/Reprice! > node:book/Reprice!",
		"caller:root > caller:job > caller:chunk > caller:launch Double > node:Devices/Launch > node:kernel Double",
		"caller:root > caller:ring sums > node:ring sums",
	}
	defer func() {
		if t.Failed() {
			t.Log(strings.Join(c.paths(), "\n"))
		}
	}()
	for _, path := range want {
		eventually(t, path, func() bool { return slices.Contains(c.paths(), path) })
	}
	for _, path := range c.paths() {
		if !strings.HasPrefix(path, "caller:root") && strings.Contains(path, "desk/") {
			t.Errorf("the node recorded a trace that its caller did not: %s", path)
		}
	}
}

func TestTheEnvironmentSaysWhereTracesGo(t *testing.T) {
	for name, c := range map[string]struct {
		env  string
		sent bool
	}{
		"gRPC":     {"OTEL_EXPORTER_OTLP_ENDPOINT=%[2]s OTEL_EXPORTER_OTLP_PROTOCOL=grpc", true},
		"HTTP":     {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=%[1]s/v1/traces", true},
		"disabled": {"OTEL_EXPORTER_OTLP_ENDPOINT=%[1]s OTEL_SDK_DISABLED=true", false},
	} {
		t.Run(name, func(t *testing.T) {
			collector := newCollector(t)
			node := startProcess(t, strings.Fields(fmt.Sprintf(c.env+" OTEL_BSP_SCHEDULE_DELAY=50", collector.httpURL, collector.grpcURL)))
			_, err := reprice.Call(t.Context(), node.connect(t), "k", 8)
			must(t, err)
			if status, _ := get(t, "http://"+node.HTTP+"/debug/pprof/"); status != 404 {
				t.Errorf("without --pprof, profiles have status %d", status)
			}
			node.stop(t)
			if paths := collector.paths(); slices.Contains(paths, "granary:book/Reprice > granary:kernel Double") != c.sent {
				t.Errorf("the collector has %q", paths)
			}
		})
	}
}
