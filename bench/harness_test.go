package main

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	registerChild("test/greet", func(ctx context.Context, args []string, ready func(string)) error {
		ready(args[0] + strconv.Itoa(os.Getppid()))
		<-ctx.Done()
		return nil
	})
	playRole()
	os.Exit(m.Run())
}

// scripted is a row whose side gives 1000 while it warms up, and then 1, 9 and 2.
func scripted(name string, u unit, wrong error) row {
	return row{name: name, unit: u, baseline: "eight", target: 3, samples: 3, prepare: func(context.Context) (*contest, error) {
		figures := []float64{1000, 1, 9, 2}
		return &contest{
			ours: func(context.Context) (float64, error) {
				next := figures[0]
				figures = figures[1:]
				return next, nil
			},
			baseline: func(context.Context) (float64, error) { return 8, nil },
			check:    func(context.Context) error { return wrong },
		}, nil
	}}
}

func TestOutput(t *testing.T) {
	wrong := errors.New("2+2 gave 5")
	all := []row{scripted("b/rate", callsPerSecond, nil), scripted("a/wrong", nsPerItem, wrong), scripted("b/time", nsPerItem, nil)}

	var out strings.Builder
	if err := run(t.Context(), &out, all, "", true); !errors.Is(err, wrong) {
		t.Errorf("a wrong result gave error %v", err)
	}
	want := `{"name":"b/rate","unit":"calls/s","ours":2,"baseline":8,"baseline_name":"eight","ratio":0.25}
{"name":"b/time","unit":"ns/item","ours":2,"baseline":8,"baseline_name":"eight","ratio":4}
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}

	out.Reset()
	if err := run(t.Context(), &out, all, "^b/", false); err != nil {
		t.Fatal(err)
	}
	if lines := strings.Split(out.String(), "\n"); !strings.Contains(lines[1], "3 MISSED") || !strings.Contains(lines[2], "3 met") {
		t.Errorf("the table does not judge the targets:\n%s", &out)
	}
	if err := run(t.Context(), &out, all, "nothing", false); err == nil || !strings.Contains(err.Error(), "b/rate") {
		t.Errorf("a pattern that matches nothing gave %v, want the rows' names", err)
	}
}

func TestARowWithoutABaselineHasNoRatio(t *testing.T) {
	alone := row{name: "alone", unit: nsPerItem, prepare: func(context.Context) (*contest, error) {
		return &contest{ours: func(context.Context) (float64, error) { return 3, nil }, check: func(context.Context) error { return nil }}, nil
	}}
	for asJSON, want := range map[bool]string{
		true:  `{"name":"alone","unit":"ns/item","ours":3,"baseline":null,"baseline_name":"","ratio":null}`,
		false: "alone 3 - ns/item - - none",
	} {
		var out strings.Builder
		if err := run(t.Context(), &out, []row{alone}, "", asJSON); err != nil || !strings.HasSuffix(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("got %v and\n%swant\n%s", err, &out, want)
		}
	}
}

func TestSamplesPassErrorsOn(t *testing.T) {
	broken := errors.New("broken")
	if _, err := rate(1, func(context.Context) error { return broken })(t.Context()); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestChild(t *testing.T) {
	c, err := startChild(t.Context(), "test/greet", "child of ")
	if err != nil {
		t.Fatal(err)
	}
	if want := "child of " + strconv.Itoa(os.Getpid()); c.greeting != want {
		t.Errorf("greeting %q, want %q", c.greeting, want)
	}
	if err := c.stop(); err != nil {
		t.Error(err)
	}
	if _, err := startChild(t.Context(), "test/absent"); err == nil {
		t.Error("an unknown role started")
	}
}

func TestANameIsRegisteredOnce(t *testing.T) {
	before := rows
	defer func() {
		rows = before
		if recover() == nil {
			t.Error("two rows took one name")
		}
	}()
	register(row{name: "test/twice"})
	register(row{name: "test/twice"})
}
