package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/granary/granary/internal/base/lograte"
	"github.com/granary/granary/internal/version"
)

// flushWait bounds the sending of the last spans, so that a collector which is
// away does not keep a node from leaving.
const flushWait = 2 * time.Second

// A destination is where spans go. With no URL, the exporter reads the environment.
type destination struct {
	grpc bool
	url  *url.URL
}

// destination returns nil unless somebody has asked for traces. A platform may set these variables for
// all its programs, so as OpenTelemetry specifies, a choice that is not offered here gets only a warning.
func (m *monitoring) destination(getenv func(string) string, log *slog.Logger) (*destination, error) {
	exporters := strings.FieldsFunc(strings.ToLower(getenv("OTEL_TRACES_EXPORTER")), func(r rune) bool { return r == ',' || r == ' ' })
	if slices.ContainsFunc(exporters, func(name string) bool { return name != "otlp" && name != "none" }) {
		log.Warn("OTEL_TRACES_EXPORTER names an exporter that gets no traces: the node has only otlp", "exporters", exporters)
	}
	given := cmp.Or(m.endpoint, getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), getenv("OTEL_EXPORTER_OTLP_ENDPOINT"))
	switch {
	case m.endpoint != "": // a flag beats the environment
	case strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true"), !slices.Contains(exporters, "otlp") && (len(exporters) > 0 || given == ""):
		return nil, nil
	}
	protocol := strings.ToLower(cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf"))
	if protocol != "grpc" && protocol != "http/protobuf" {
		log.Warn("OTEL_EXPORTER_OTLP_PROTOCOL is neither grpc nor http/protobuf: traces go as http/protobuf", "protocol", protocol)
	}
	d := &destination{grpc: protocol == "grpc"}
	// The exporters pass over a bad URL, and send to their default instead.
	parsed, err := url.Parse(given)
	if given != "" && (err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil) {
		return nil, errors.New("the OTLP endpoint (--otlp-endpoint, OTEL_EXPORTER_OTLP_ENDPOINT) must be http://HOST:PORT or https://HOST:PORT; " +
			"credentials go in OTEL_EXPORTER_OTLP_HEADERS")
	}
	if m.endpoint != "" {
		d.url = parsed
	}
	return d, nil
}

func (d *destination) exporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch {
	case d.grpc && d.url != nil:
		return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(d.url.String()))
	case d.grpc:
		return otlptracegrpc.New(ctx)
	case d.url != nil:
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(d.url.JoinPath("v1/traces").String()))
	}
	return otlptracehttp.New(ctx)
}

// exportTraces gives the process a provider of traces, if that was asked for.
func (m *monitoring) exportTraces(ctx context.Context, log *slog.Logger) (flush func(), err error) {
	d, err := m.destination(os.Getenv, log)
	if d == nil {
		return func() {}, err
	}
	about, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "granary"), attribute.String("service.version", version.String())),
		resource.WithHost(), resource.WithProcessPID(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("traces: check OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := d.exporter(ctx)
	if err != nil {
		return nil, fmt.Errorf("traces: %w", err)
	}
	log = lograte.Limit(log)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot export traces", "error", err) }))
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about))
	otel.SetTracerProvider(provider)
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWait)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}
