// Package spans makes OpenTelemetry spans with the process's global provider. While
// there is none, On is all that a hot path pays for.
package spans

import (
	"context"
	"reflect"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/granary/granary/internal/base/meter"
)

const (
	scope = "github.com/granary/granary"
	// maxText bounds each name, value and error in a span, and a Parent.
	maxText = 1024
)

// The headers of W3C Trace Context.
const (
	ParentHeader = "traceparent"
	StateHeader  = "tracestate"
)

// absent is what OpenTelemetry gives until a provider is set, or nil if another
// package's initialisation had set one already.
var absent = func() trace.TracerProvider {
	p := otel.GetTracerProvider()
	if t := reflect.TypeOf(p); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global" {
		return p
	}
	return nil
}()

// On reports whether the process has a provider.
func On() bool { return otel.GetTracerProvider() != absent }

// Within reports whether ctx belongs to a trace that this process takes part in.
func Within(ctx context.Context) bool { return On() && trace.SpanContextFromContext(ctx).IsValid() }

// A Span is a step of a trace. The zero Span does nothing.
type Span struct{ span trace.Span }

// A Role is a span's part in an exchange between processes.
type Role = trace.SpanKind

// The roles.
const (
	Internal = trace.SpanKindInternal
	Client   = trace.SpanKindClient
	Server   = trace.SpanKindServer
)

// Start begins a span under that of ctx, or else a trace.
func Start(ctx context.Context, role Role, name string) (context.Context, Span) {
	return StartAt(ctx, role, name, time.Time{})
}

// StartAt is Start for a step that began earlier.
func StartAt(ctx context.Context, role Role, name string, at time.Time) (context.Context, Span) {
	if !On() {
		return ctx, Span{}
	}
	ctx, span := otel.Tracer(scope).Start(ctx, meter.Text(name, maxText), trace.WithSpanKind(role), trace.WithTimestamp(at))
	return ctx, Span{span}
}

// Of returns the span of ctx, to start others under.
func Of(ctx context.Context) Span {
	if !Within(ctx) {
		return Span{}
	}
	return Span{trace.SpanFromContext(ctx)}
}

func (s Span) recording() bool { return s.span != nil && s.span.IsRecording() }

// Text sets the attribute "granary." + name.
func (s Span) Text(name, value string) Span {
	if s.recording() {
		s.span.SetAttributes(attribute.String("granary."+name, meter.Text(value, maxText)))
	}
	return s
}

// Number is Text for a number.
func (s Span) Number(name string, value int64) Span {
	if s.recording() {
		s.span.SetAttributes(attribute.Int64("granary."+name, value))
	}
	return s
}

// End ends the span, as failed unless err is nil.
func (s Span) End(err error) {
	if !s.recording() {
		return
	}
	if err != nil {
		s.span.SetStatus(codes.Error, meter.Text(err.Error(), maxText))
	}
	s.span.End()
}

// Over returns ctx with the span as the parent of those that start under it.
func (s Span) Over(ctx context.Context) context.Context {
	if s.span == nil {
		return ctx
	}
	return trace.ContextWithSpan(ctx, s.span)
}

// A Parent is a span as it travels: its traceparent, and then a space and its
// tracestate if it has one.
type Parent string

// ParentOf returns the span of ctx for the wire, or "".
func ParentOf(ctx context.Context) Parent {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return Join(headers[ParentHeader], headers[StateHeader])
}

// Join makes a Parent of its headers.
func Join(parent, state string) Parent {
	if state == "" || len(parent)+len(state) >= maxText {
		return Parent(parent)
	}
	return Parent(parent + " " + state)
}

// Split undoes Join.
func (p Parent) Split() (parent, state string) {
	parent, state, _ = strings.Cut(string(p), " ")
	return parent, state
}

// Clone returns a copy of a Parent that was lent. One that is too long is dropped.
func (p Parent) Clone() Parent {
	if len(p) > maxText {
		return ""
	}
	return Parent(strings.Clone(string(p)))
}

// Over returns ctx under the remote span. A malformed one is ignored, as the standard asks.
func (p Parent) Over(ctx context.Context) context.Context {
	parent, state := p.Split()
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{ParentHeader: parent, StateHeader: state})
}
