package cli

import (
	"log/slog"
	"strings"
	"testing"
)

func TestTracesGoNowhereUnlessAsked(t *testing.T) {
	for _, c := range []struct{ flag, env, want string }{
		{"", "", "off"},
		{"", "OTEL_SERVICE_NAME=a OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "off"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 OTEL_TRACES_EXPORTER=none", "off"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 OTEL_SDK_DISABLED=TRUE", "off"},
		{"", "OTEL_TRACES_EXPORTER=otlp", "on"},
		{"", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://collector/v1/traces", "on"},
		{"http://collector:4318", "OTEL_SDK_DISABLED=true OTEL_EXPORTER_OTLP_ENDPOINT=:", "on"},
		{"collector:4318", "", "must be http://"},
		{"http://ada:secret@collector", "", "credentials go in"},
		{"", "OTEL_EXPORTER_OTLP_ENDPOINT=%zz", "must be http://"},
		{"", "OTEL_TRACES_EXPORTER=zipkin OTEL_EXPORTER_OTLP_ENDPOINT=http://collector", "off, warned"},
		{"", "OTEL_TRACES_EXPORTER=console,OTLP", "on, warned"},
		{"http://collector", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", "on, warned"},
	} {
		env := make(map[string]string)
		for setting := range strings.FieldsSeq(c.env) {
			name, value, _ := strings.Cut(setting, "=")
			env[name] = value
		}
		var log strings.Builder
		d, err := (&monitoring{endpoint: c.flag}).destination(func(name string) string { return env[name] }, slog.New(slog.NewTextHandler(&log, nil)))
		got := map[bool]string{true: "on", false: "off"}[d != nil]
		if log.Len() > 0 {
			got += ", warned"
		}
		if err != nil {
			got = err.Error()
		}
		if got != c.want && (err == nil || c.want[0] == 'o' || !strings.Contains(got, c.want)) || strings.Contains(got, "secret") {
			t.Errorf("%+v: %s", c, got)
		}
	}
}
