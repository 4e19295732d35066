package vulkan

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/compiler/ir"
	"github.com/granary/granary/internal/driver/vk"
	"github.com/granary/granary/internal/testing/testenv"
)

func TestADeviceClaimsOnlyWhatItHas(t *testing.T) {
	const all = gpu.Compiles | gpu.Accelerator | gpu.MappedMemory | gpu.Float64 | gpu.Atomics64 | gpu.Exact
	wrong, loose := finding{wrong: []string{"errs"}}, finding{wrong: []string{"errs"}, loose: true}
	for name, c := range map[string]struct {
		change        func(*vk.Physical)
		found, mended findings
		failure       error
		lacks         gpu.Feature
		words         string
	}{
		"sound":          {},
		"as Metal":       {change: func(p *vk.Physical) { p.Float64, p.Atomics64 = false, false }, lacks: gpu.Float64 | gpu.Atomics64},
		"software":       {change: func(p *vk.Physical) { p.Kind = vk.Software }, lacks: gpu.Accelerator},
		"flushing":       {found: findings{{flushes: true}}, lacks: gpu.Exact, words: "denormals of float32 for zero"},
		"loose":          {found: findings{{}, loose}},
		"beyond mending": {found: findings{loose}, mended: findings{loose}, words: "refused: would give wrong results: it errs"},
		"bad float64":    {found: findings{{}, wrong}, lacks: gpu.Float64, words: "float64 is not used, as the driver errs"},
		"bad float32":    {found: findings{wrong}, words: "refused: would give wrong results: it errs"},
		"broken":         {failure: errors.New("no"), words: "refused: cannot run a small kernel (no)"},
		"old":            {change: func(p *vk.Physical) { p.Lacks = []string{"Vulkan 1.2"} }, words: "refused: lacks Vulkan 1.2"},
	} {
		p := &vk.Physical{Float64: true, Atomics64: true}
		if c.change != nil {
			c.change(p)
		}
		d, err := describe(p, func(_ *vk.Physical, mends bool) (findings, error) {
			if mends {
				return c.mended, nil
			}
			return c.found, c.failure
		})
		if err != nil && fmt.Sprint("refused: ", err) != c.words {
			t.Errorf("%s: got %v", name, err)
		} else if err == nil && (d.info.Features != all&^c.lacks || !strings.Contains(d.info.Note, c.words) || d.mends != (name == "loose")) {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestTheProbeSeesEachWrongResult(t *testing.T) {
	v, samples := newSurvey(ir.F32), make([]sample, probeItems)
	fill(samples, ir.F32)
	samples = samples[len(samples)-4:]
	for i := range samples {
		for j, trial := range v.trials {
			samples[i].results[j], _ = samples[i].expected(trial.value, v.operands)
		}
	}
	for j, trial := range v.trials {
		samples[1].results[j] ^= 1
		if f := v.judge(samples); len(f.wrong) != 1 || f.wrong[0] != trial.wrong || f.flushes {
			t.Errorf("got %+v, want that it %s", f, trial.wrong)
		}
		samples[1].results[j] ^= 1
	}
}

func TestMendedArithmeticPassesTheProbe(t *testing.T) {
	testenv.Lavapipe(t)
	testenv.Backend(t, Backend())
	found, _ := devices(t.Context())
	if f, err := probe(found[0].Physical, true); err != nil || len(f[0].wrong)+len(f[1].wrong) > 0 {
		t.Errorf("got %+v and %v", f, err)
	}
}
