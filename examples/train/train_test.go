package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/granary/granary/examples/internal/grid"
	"github.com/granary/granary/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	grid.ServeIfNode()
	m.Run()
}

// command takes the training rows on standard input, and the test's in a file.
func command(t *testing.T, train, test, args string) (stdout, stderr string, err error) {
	file := filepath.Join(t.TempDir(), "test.csv")
	if err := os.WriteFile(file, []byte(test), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, log testenv.Transcript
	err = run(t.Context(), grid.NewCommand("train", "", strings.NewReader(train), &out, &log), append(strings.Fields(args), "-", file))
	return out.String(), log.String(), err
}

// quadrants needs the hidden layer. Its inputs are vast, tiny, far from 0 and constant.
func quadrants(seed uint64, rows int) (text string, classes []int32) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range rows {
		class := random.IntN(4)
		x, y := float64(class%2)+random.Float64()/2, float64(class/2)+random.Float64()/2
		classes = append(classes, int32(2*(class%2^class/2)))
		text += fmt.Sprintf("%v,%v,%v,7,%d\n", x*1e300, y*1e-300, 1e9+random.Float64(), classes[len(classes)-1])
	}
	return text, classes
}

var killed = regexp.MustCompile(`(?s)killed node-\d \(process \d+\) with SIGKILL at \d\d% .*done again: [0-5] of 60 steps.*\nnode +device +rows\n(node-\d +cpu +[1-9]\d*\n){3}`)

func TestItLearnsTheSameWeightsOnAnyNodesAndThroughAKill(t *testing.T) {
	testenv.Program(t, "cc")
	train, _ := quadrants(1, 203)
	test, classes := quadrants(2, 50)
	want, log, err := command(t, train, test, "--steps 60 --device cpu --nodes 1")
	var got result
	if err != nil || json.Unmarshal([]byte(want), &got) != nil || !slices.Equal(got.Predictions, classes) || !strings.Contains(log, "right: 50 of the 50") {
		t.Fatalf("got %v and %v, want %v\n%s", got.Predictions, err, classes, log)
	}
	// The weights mean what the manual says.
	var x []float64
	for i, cell := range strings.Split(test, ",")[:4] {
		var value float64
		if _, err := fmt.Sscan(cell, &value); err != nil {
			t.Fatal(err)
		}
		x = append(x, (value-got.Means[i])/max(got.Deviations[i], math.SmallestNonzeroFloat64))
	}
	var units []float64
	for u := range hidden {
		sum := got.Weights[4*hidden+u]
		for i := range x {
			sum += got.Weights[i*hidden+u] * x[i]
		}
		units = append(units, math.Tanh(sum))
	}
	if upper := got.Weights[5*hidden:]; len(upper) != 3*(hidden+1) || score(upper, units, 0, int(classes[0])) <= score(upper, units, 0, int(2-classes[0])) {
		t.Errorf("the %d weights do not classify the first row", len(got.Weights))
	}
	unlabelled := regexp.MustCompile(`,\d\n`).ReplaceAllString(test, "\n")
	for _, args := range []string{"--nodes 5", "--kill-one"} {
		other, log, err := command(t, train, unlabelled, "--steps 60 --device cpu "+args)
		if other != want || err != nil || killed.MatchString(log) != (args == "--kill-one") {
			t.Errorf("%s: got other weights, or %v\n%s", args, err, log)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for _, c := range [][4]string{
		{"", "", "", "has no rows to learn from"},
		{"1\n", "", "", "line 1 has 1 column(s)"},
		{"x,class\n1,0\n", "", "", "put # before it"},
		{"1,0\n2,0.5\n", "", "", `line 2: column 2 "0.5" is not a class`},
		{"1,0\n2,-1\n", "", "", "is not a class"},
		{"1,0\n2,1e9\n", "", "", "from 0 to 999"},
		{"1,0\nNaN,1\n", "", "", "line 2"},
		{"1,0\n", "1,2,0\n", "", "line 1 has 3 columns: want the 2"},
		{"1,0\n", "", "--steps 0", "--steps"},
		{"1,0\n", "", "--rate NaN", "--rate"},
		{"1,0\n", "", "third", "want two"},
		{"1,0\n", "", "--device go --nodes 1", "install a C compiler"},
	} {
		if out, _, err := command(t, c[0], c[1], c[2]); out != "" || err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%q: got %q and %v", c, out, err)
		}
	}
}
