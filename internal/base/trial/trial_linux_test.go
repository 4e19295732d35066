package trial

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

var job = Job{Name: "test", Native: true, MaxOutput: 1 << 20, Linger: time.Minute}

var kept [][]byte

func init() {
	job.Serve(func(input []byte) []byte {
		switch string(input) {
		case "hoard": // as a C library would
			for {
				block, _ := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
				copy(block, bytes.Repeat(input, 1<<18))
			}
		case "who":
			fmt.Print("some library's noise")
			return fmt.Append(nil, os.Getpid())
		case "grow":
			kept = append(kept, make([]byte, 300<<20))
		case "babble":
			return make([]byte, 2<<20)
		case "panic":
			panic("no such register")
		case "leave":
			os.Exit(3)
		}
		return bytes.ToUpper(input)
	})
}

func TestEachEndHasItsError(t *testing.T) {
	for input, want := range map[string]struct {
		err   error
		words string
	}{
		"work":   {nil, "WORK"},
		"hoard":  {ErrLimit, "of 128 MiB"},
		"babble": {ErrLimit, "1 MiB of output"},
		"panic":  {ErrCrashed, "no such register"},
		"leave":  {ErrUnable, "exit status 3"},
	} {
		output, err := job.Run(t.Context(), Limits{time.Minute, 128 << 20}, []byte(input))
		if err != nil {
			output = []byte(err.Error())
		}
		if !errors.Is(err, want.err) || !strings.Contains(string(output), want.words) {
			t.Errorf("%s gave %q, want %v with %q", input, output, want.err, want.words)
		}
	}
}

func TestAChildIsUsedAgainUnlessItHasGrown(t *testing.T) {
	run := func(input string) string {
		output, err := job.Run(t.Context(), Limits{time.Minute, 1 << 30}, []byte(input))
		if err != nil {
			t.Fatal(err)
		}
		return string(output)
	}
	first, second := run("who"), run("who")
	run("grow")
	third := run("who")
	if first != second || third == first {
		t.Errorf("the children were %s, %s and %s", first, second, third)
	}
	Dismiss()
	if _, err := os.Stat("/proc/" + third); err == nil {
		t.Error("a dismissed child is still there")
	}
}
