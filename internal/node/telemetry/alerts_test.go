package telemetry

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/granary/granary/internal/testing/testenv"
)

type rule struct {
	Alert, Expr         string
	Labels, Annotations map[string]string
}

func rules(t *testing.T) (all []rule) {
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal([]byte(read(t, "deploy/alerts.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	for _, g := range file.Groups {
		all = append(all, g.Rules...)
	}
	if len(all) != len(scenes) {
		t.Fatalf("there are %d alerts and %d scenes", len(all), len(scenes))
	}
	return all
}

func TestAlertsNameWhatExistsAndGiveARemedy(t *testing.T) {
	for _, r := range rules(t) {
		if r.Annotations["summary"] == "" || r.Annotations["remedy"] == "" || r.Labels["severity"] == "" {
			t.Errorf("%s needs a summary, a remedy and a severity", r.Alert)
		}
		labels := []string{"instance", "job"}
		text := r.Expr + " " + r.Annotations["summary"] + " " + r.Annotations["remedy"]
		for _, name := range regexp.MustCompile(`granary_\w+`).FindAllString(text, -1) {
			stem, buckets := strings.CutSuffix(name, "_bucket")
			at := slices.IndexFunc(families, func(f *family) bool { return f.name == stem && buckets == (f.sort == "histogram") })
			if at < 0 {
				t.Fatalf("%s names %s, which no node has", r.Alert, name)
			}
			labels = append(labels, families[at].labels...)
		}
		for _, used := range regexp.MustCompile(`\$labels\.(\w+)|\{(\w+)[=!]`).FindAllStringSubmatch(text, -1) {
			if label := used[1] + used[2]; !slices.Contains(labels, label) {
				t.Errorf("%s uses the label %s, which its metrics lack", r.Alert, label)
			}
		}
	}
}

// scenes gives each alert its series, with their values each minute when all is
// well and when it is not.
var scenes = map[string][][3]string{
	"NodeDown":     {{`up`, "1x30", "0x30"}},
	"NoNodes":      {{`up`, "1x30", "1x10 stale"}},
	"NodeNotReady": {{`granary_ready`, "0x30", "0x30"}, {`granary_draining`, "1x30", "0x30"}},
	"LeaseLost":    {{`granary_lease_losses_total`, "1x30", "0x20 1x10"}},
	"LeaseRenewalsSlow": {
		{`granary_lease_term_seconds`, "3x30", "3x30"}, {`granary_lease_renewal_duration_seconds_bucket{le="1"}`, "0+60x30", "0x30"},
		{`granary_lease_renewal_duration_seconds_bucket{le="2.5"}`, "0+60x30", "0+60x30"}, {`granary_lease_renewal_duration_seconds_bucket{le="+Inf"}`, "0+60x30", "0+60x30"},
	},
	"LeaseRenewalsFailing": {{`granary_lease_renewals_total`, "0+120x30", "0+120x30"}, {`granary_lease_renewal_failures_total`, "0+1x30", "0+30x30"}},
	"CertificateExpiring":  {{`granary_certificate_expiry_timestamp_seconds`, "9000000x30", "900000x30"}},
	"MessagesFailing":      {{`granary_messages_total{kind="k",method="m"}`, "0+100x30", "0+100x30"}, {`granary_message_failures_total{kind="k",method="m"}`, "0+4x30", "0+6x30"}},
	"MessagesSlow": {
		{`granary_message_duration_seconds_bucket{kind="k",le="1"}`, "0+100x30", "0+90x30"},
		{`granary_message_duration_seconds_bucket{kind="k",le="2.5"}`, "0+100x30", "0+100x30"}, {`granary_message_duration_seconds_bucket{kind="k",le="+Inf"}`, "0+100x30", "0+100x30"},
	},
	"MailboxesFull":     {{`granary_message_refusals_total{kind="k"}`, "0+5x30", "0+500x30"}},
	"CheckpointOverdue": {{`granary_ring_checkpoint_age_seconds{ring="r"}`, "1x30", "0+60x30"}},
	"RingFaulting":      {{`granary_ring_messages_total{handler="h"}`, "0+100x30", "0+100x30"}, {`granary_ring_faults_total{handler="h"}`, "0+1x30", "0+10x30"}},
	"WatermarkStuck": {
		{`granary_ring_waiting_messages{ring="r"}`, "5x30", "5x30"}, {`granary_ring_watermark_timestamp_seconds{ring="r"}`, "0+60x30", "60x30"},
		{`granary_ring_waiting_messages{ring="quiet"}`, "0x30", "0x30"}, {`granary_ring_watermark_timestamp_seconds{ring="quiet"}`, "60x30", "60x30"},
		{`granary_ring_waiting_messages{handler="unstarted"}`, "0x27 5x3", "5x30"},
	},
	"StreamFailing":      {{`granary_stream_failing{ring="r",url="u"}`, "0x27 1x3", "1x30"}},
	"DeviceOut":          {{`granary_device_placeable{device="d"}`, "0x30", "0x30"}, {`granary_draining`, "1x30", "0x30"}},
	"DeviceHot":          {{`granary_device_temperature_celsius{device="d"}`, "70x30", "90x30"}},
	"DeviceMemoryErrors": {{`granary_device_memory_errors_total{outcome="corrected"}`, "0+1x30", "0x30"}, {`granary_device_memory_errors_total{outcome="uncorrected"}`, "0x30", "0x20 1x10"}},
	"MemoryPressure":     {{`granary_warnings{warning="memory_pressure"}`, "0x27 1x3", "1x30"}},
	"Leak":               {{`granary_warnings{warning="leak"}`, "0x20 1x10", "1x30"}},
	"KernelSlow":         {{`granary_kernel_slowdown_ratio{kernel="k"}`, "_x29 3", "3x30"}},
}

// firing has the alerts whose scene has more than one thing in trouble.
var firing = map[string]int{"GranaryWatermarkStuck": 2}

func TestEachAlertFiresOnlyOnItsTrouble(t *testing.T) {
	promtool := testenv.Program(t, "promtool")
	type object = map[string]any
	var tests []object
	for _, r := range rules(t) {
		scene := scenes[strings.TrimPrefix(r.Alert, "Granary")]
		var input []object
		for _, series := range scene {
			name, labels, _ := strings.Cut(strings.TrimSuffix(series[0], "}"), "{")
			for i, job := range []string{"well", "granary"} {
				input = append(input, object{"series": name + `{job="` + job + `",instance="n",` + labels + "}", "values": series[i+1]})
			}
		}
		tests = append(tests, object{"interval": "1m", "input_series": input, "promql_expr_test": []object{{
			"expr": `count by (job) (ALERTS{alertstate="firing",alertname="` + r.Alert + `"})`, "eval_time": "30m",
			"exp_samples": []object{{"labels": `{job="granary"}`, "value": max(1, firing[r.Alert])}},
		}}})
	}
	alerts, unit := filepath.Join(testenv.Root(t), "deploy", "alerts.yaml"), filepath.Join(t.TempDir(), "tests.yaml")
	encoded, err := yaml.Marshal(object{"rule_files": []string{alerts}, "evaluation_interval": "1m", "tests": tests})
	if err := errors.Join(err, os.WriteFile(unit, encoded, 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"check", "rules", alerts}, {"test", "rules", unit}} {
		if out, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args[0], err, out)
		}
	}
}
