package devicetest_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/granary/granary/actors"
	"github.com/granary/granary/devicetest"
	"github.com/granary/granary/internal/testing/testenv"
)

const flawVariable = "DEVICETEST_FLAW"

func TestMain(m *testing.M) {
	if err := actors.Register(outsider{"outsider", os.Getenv(flawVariable)}); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m)
}

// A back end from outside is opened by its name, which is what Run takes too.
func Example() {
	ctx := context.Background()
	if err := actors.Register(outsider{name: "mine"}); err != nil {
		log.Fatal(err)
	}
	device, err := actors.Open(ctx, "mine", actors.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer device.Close(ctx)
	fmt.Println(device.Info().ID) // in a test: devicetest.Run(t, "mine")
	// Output: mine:0
}

func TestGo(t *testing.T) { devicetest.Run(t, "go") }

func TestCPU(t *testing.T) {
	if os.Getenv("CC") == "" {
		testenv.Program(t, "cc")
	}
	devicetest.Run(t, "cpu")
}

func TestOutsider(t *testing.T) { devicetest.Run(t, "outsider") }

func TestTheKitFindsPlantedFlaws(t *testing.T) {
	for _, c := range []struct{ flaw, subtest, words string }{
		{"dirty memory", "memory/new_memory_is_zero", "element 0 is -842150451, want 0"},
		{"short patterns", "memory/fill", "after Fill: element 1"},
		{"no offsets", "memory/views", "the buffer: element 0"},
		{"short ranges", "kernels/philox", "Philox: element 1001"},
		{"short ranges", "supervision/self-test", "failed its self-test"},
		{"hidden faults", "kernels/faults", "want a fault of kind index"},
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=1m", "-test.run=^TestOutsider$/"+c.subtest)
		cmd.Env = append(os.Environ(), flawVariable+"="+c.flaw)
		out, err := cmd.CombinedOutput()
		if err == nil || !strings.Contains(string(out), "--- FAIL: TestOutsider/"+c.subtest) || !strings.Contains(string(out), c.words) {
			t.Errorf("with %s the kit gave %v, and should have said %q:\n%s", c.flaw, err, c.words, out)
		}
	}
}
