package fields

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"github.com/granary/granary/internal/ring/layout"
)

type inner struct {
	Flag bool
	X    float32
}

type before struct {
	A     int8
	Items [2]inner
	B     float64
}

type after struct {
	B     float64
	New   uint16
	Items [2]struct {
		X    float32
		More int64
		Flag bool
	}
	A int8
}

func spell[T any]() string { return SpellType(reflect.TypeFor[T]()) }

func TestFieldsAreCarriedByName(t *testing.T) {
	from, to := before{-3, [2]inner{{true, 1}, {false, 2}}, 4}, after{}
	carry, err := CarryOver(spell[before](), spell[after]())
	if err != nil {
		t.Fatal(err)
	}
	carry.Apply(layout.BytesOf(&from), layout.BytesOf(&to))
	want := after{B: 4, A: -3}
	if want.Items[0].X, want.Items[0].Flag, want.Items[1].X = 1, true, 2; to != want {
		t.Errorf("got %+v", to)
	}
}

func TestADifferenceNamesItsField(t *testing.T) {
	for want, pair := range map[string][2]string{
		"the ring has field New, which yours lacks":               {spell[after](), spell[before]()},
		"yours has field New, which the ring lacks":               {spell[before](), spell[after]()},
		"field P[].X is float32 in the ring and float64 in yours": {"{P [2]{X float32;};}", "{P [2]{X float64;};}"},
		"it is int64 in the ring and [1]int64 in yours":           {"int64", "[1]int64"},
	} {
		if got := Difference(pair[0], pair[1]); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValuesThatMeanTheSameHaveOneNormalForm(t *testing.T) {
	l, err := Parse(spell[before]())
	if err != nil {
		t.Fatal(err)
	}
	a, b := before{A: 1, B: math.NaN()}, before{A: 1, B: math.Float64frombits(0xfff0000000000123)}
	layout.BytesOf(&b)[1] = 9 // which is padding
	same := func(n *Normal) bool {
		return bytes.Equal(n.Append(nil, layout.BytesOf(&a)), n.Append(nil, layout.BytesOf(&b)))
	}
	if !same(l.Normal()) || same(l.Normal().PaddingOnly()) {
		t.Error("two NaNs differ, or lose their bits where those count")
	}
	if b.B = math.Inf(1); same(l.Normal()) {
		t.Error("infinity is taken for NaN")
	}
}
