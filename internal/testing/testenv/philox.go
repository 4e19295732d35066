package testenv

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// Philox returns the 55 published answers of Philox4x32-10, or ends the test as
// Missing does.
func Philox(t testing.TB) (counters [][4]uint32, keys [][2]uint32, answers [][4]uint32) {
	t.Helper()
	for _, name := range []string{"kat_vectors_philox4x32_10.txt", "old_kat_vectors_philox4x32_10.txt"} {
		text, err := os.ReadFile(Data(t, "philox", name))
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			var c, a [4]uint32
			var k [2]uint32
			if _, err := fmt.Sscanf(line, "philox4x32 10 %x %x %x %x %x %x %x %x %x %x",
				&c[0], &c[1], &c[2], &c[3], &k[0], &k[1], &a[0], &a[1], &a[2], &a[3]); err != nil {
				t.Fatalf("%s: %q: %v", name, line, err)
			}
			counters, keys, answers = append(counters, c), append(keys, k), append(answers, a)
		}
	}
	if len(answers) != 55 {
		t.Fatalf("read %d answers of Philox, want 55", len(answers))
	}
	return counters, keys, answers
}
