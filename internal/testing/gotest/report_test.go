package main

import (
	"strings"
	"testing"
)

func TestReportShowsFailuresAndEndsWithSkips(t *testing.T) {
	const events = `{"Action":"build-output","Output":"x.go:1: broken\n"}
{"Action":"output","Package":"a","Test":"TestQuiet","Output":"    a_test.go:5: chatter\n"}
{"Action":"pass","Package":"a","Test":"TestQuiet"}
{"Action":"output","Package":"a","Test":"TestGPU","Output":"    a_test.go:9: no GPU\n"}
{"Action":"output","Package":"a","Test":"TestGPU","Output":"--- SKIP: TestGPU (0.00s)\n"}
{"Action":"skip","Package":"a","Test":"TestGPU"}
{"Action":"output","Package":"a","Output":"PASS\n"}
{"Action":"output","Package":"a","Output":"ok a\n"}
{"Action":"pass","Package":"a"}
{"Action":"output","Package":"b","Test":"TestWrong","Output":"=== RUN TestWrong\n"}
{"Action":"output","Package":"b","Test":"TestWrong","Output":"    b_test.go:5: got 5\n"}
{"Action":"fail","Package":"b","Test":"TestWrong"}
{"Action":"output","Package":"b","Test":"TestHang","Output":"panic: test timed out\n"}
{"Action":"output","Package":"b","Output":"FAIL b\n"}
{"Action":"fail","Package":"b"}
{"Action":"skip","Package":"untested"}
not JSON
`
	const want = `x.go:1: broken
ok a
    b_test.go:5: got 5
panic: test timed out
FAIL b
not JSON

Failed:
  b TestWrong
  b

Skipped:
  no GPU: a TestGPU
`
	var out strings.Builder
	r := newReport(&out)
	if err := r.follow(strings.NewReader(events)); err != nil {
		t.Fatal(err)
	}
	r.summarize()
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
