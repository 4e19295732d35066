// Package grid holds a sharded ring, jobs and remote buffers to the bits of device cpu,
// on a GPU whose node is killed under them, and then comes back.
package grid

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/actors"
	"github.com/granary/granary/gpu"
	"github.com/granary/granary/grains/jobs"
	"github.com/granary/granary/grains/remote"
	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/testing/standin"
	"github.com/granary/granary/internal/testing/testdevice"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
	"github.com/granary/granary/ringkernel"
)

// Flag is the one by which a program that is no test knows to call Main.
const Flag = "check-grid"

const gpuNode, cpuNode = "with-gpu", "with-cpu"

var deviceName, nodeDir *string

func addFlags() {
	flag.Bool(Flag, true, "run the check")
	deviceName = flag.String("device", "", "the device to check, which must be there; by default, the CUDA stand-in and OpenCL")
	nodeDir = flag.String("node", "", "be the node with the GPU, whose store is in this folder, until standard input ends")
}

// Main runs the check with a test's flags and output, and exits.
func Main() {
	addFlags()
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "TestGrid", F: test}}, nil, nil)
}

func ok(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func test(t *testing.T) {
	switch {
	case *nodeDir != "":
		if *deviceName == "" {
			standin.Install(t)
		}
		n := startNode(t, *nodeDir, gpuNode, cmp.Or(*deviceName, "cuda"))
		fmt.Println("address:", n.Address())
		_, err := io.Copy(io.Discard, os.Stdin)
		ok(t, err)
	case *deviceName != "":
		checkGrid(t, *deviceName)
	default:
		for name, device := range map[string]string{testdevice.StandIn: "", "opencl": "opencl"} {
			t.Run(name, func(t *testing.T) {
				ok(t, testdevice.Open(t, name, actors.Options{}).Close(t.Context())) // or it skips
				checkGrid(t, device)
			})
		}
	}
}

func startNode(t *testing.T, dir, name, device string) *granary.Node {
	n, err := granary.Start(t.Context(), granary.Config{
		Name: name, DataDir: dir, Devices: []string{device}, Labels: map[string]string{"name": name},
		Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	ok(t, err)
	t.Cleanup(func() { ok(t, n.Close(context.Background())) })
	return n
}

// spawn starts the node with the GPU in a process of its own.
func spawn(t *testing.T, dir, device string) (address string, kill func()) {
	cmd := exec.Command(os.Args[0], "-"+Flag, "-test.v", "-test.run", "^TestGrid$", "-node", dir, "-device", device)
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	ok(t, inErr, outErr, cmd.Start())
	addresses := make(chan string, 1)
	go func() {
		defer close(addresses)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if address, found := strings.CutPrefix(lines.Text(), "address: "); found {
				addresses <- address
			} else if t.Log(gpuNode, lines.Text()); strings.Contains(lines.Text(), "stand-in: violation") {
				t.Fail()
			}
		}
	}()
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended
		for range addresses {
			continue
		}
		_ = cmd.Wait() // which says that it was killed
	})
	t.Cleanup(kill)
	if address = <-addresses; address == "" {
		t.Fatal("the node with the GPU did not start")
	}
	return address, kill
}

func sameBits[T any](what string, got, want []T) error {
	for i := range want {
		if !bytes.Equal(pool.Bytes(got[i:i+1]), pool.Bytes(want[i:i+1])) {
			return fmt.Errorf("%s: element %d of %d is %v, and on device cpu %v", what, i, len(want), got[i], want[i])
		}
	}
	return nil
}

// A feed asks a sharded ring and a local one on device cpu the same.
type feed struct {
	sharded *rings.Ring[uint64, mix, float32, mix]
	local   *ringkernel.Ring[uint64, mix, float32, mix]
	random  *rand.Rand
}

// ask sends batches of each size that has its own path to a GPU.
func (f *feed) ask(ctx context.Context) error {
	for _, n := range []int{1, 50, 20_000} {
		keys, values, got, want := make([]uint64, n), make([]float32, n), make([]mix, n), make([]mix, n)
		for i := range keys {
			keys[i], values[i] = f.random.Uint64N(3000), f.random.Float32()
		}
		if err := errors.Join(f.sharded.AskBatch(ctx, keys, values, got), f.local.AskBatch(ctx, keys, values, want), sameBits("replies", got, want)); err != nil {
			return err
		}
	}
	return nil
}

// askUntilOn goes on until that node's device has handled messages.
func (f *feed) askUntilOn(ctx context.Context, node string) error {
	for {
		if err := f.ask(ctx); err != nil {
			return err
		}
		stats, err := f.sharded.Stats(ctx)
		if err != nil || slices.ContainsFunc(stats.Devices, func(d rings.DeviceStats) bool { return d.Node == node && d.Messages > 0 }) {
			return err
		}
	}
}

func checkGrid(t *testing.T, device string) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dir, cpu := t.TempDir(), testdevice.Open(t, "cpu", actors.Options{})
	survivor := startNode(t, dir, cpuNode, "cpu")
	address, kill := spawn(t, dir, device)
	ok(t, survivor.WaitForMembers(ctx, 2))

	const n, chunk = 1 << 18, 1 << 12
	random := rand.New(rand.NewPCG(1, 2))
	x, want, got := make([]float32, n), make([]float32, n), make([]float32, n)
	for i := range x {
		x[i] = random.Float32()
	}
	ok(t, cpu.Run(ctx, stirAllMsg{Over: kernels.Range(n), X: memory.Host(x), Y: memory.Host(want)}))

	card, err := remote.Open(ctx, survivor, address, "auto")
	ok(t, err)
	if !card.Info().Features.Has(gpu.Exact | gpu.Float64) {
		t.Skipf("%s does not promise the bits of device cpu", card.Info().ID)
	}
	input, inErr := memory.From(ctx, card, x)
	output, outErr := memory.New[float32](ctx, card, n)
	ok(t, inErr, outErr)
	ok(t, card.Run(ctx, stirAllMsg{Over: kernels.Range(n), X: input, Y: output}), output.Read(ctx, got), sameBits("a remote buffer", got, want))

	job := func(option jobs.Option) error {
		got, err := jobs.Map(ctx, survivor, x, func(c jobs.Chunk, x, y memory.Slice[float32]) kernels.Message {
			return stirAllMsg{Over: kernels.Range(c.Len()), X: x, Y: y}
		}, jobs.ChunkSize(chunk), option)
		if err != nil {
			return err
		}
		return sameBits("a job", got, want)
	}
	ok(t, job(jobs.NeedsLabel("name", gpuNode)), job(jobs.NeedsLabel("name", cpuNode)))

	f := &feed{random: random}
	f.sharded, inErr = rings.Open[uint64](ctx, survivor, "mixers", mixerRing, rings.Options{Shards: 8})
	f.local, outErr = ringkernel.Open[uint64](ctx, cpu, mixerRing, ringkernel.Options{})
	ok(t, inErr, outErr)
	defer f.local.Close(ctx)
	ok(t, f.askUntilOn(ctx, gpuNode))

	// The kill comes in the middle of a job, while the ring is being asked.
	asked, killed := make(chan error, 1), make(chan struct{})
	go func() {
		var err error
		for last := false; err == nil && !last; err = f.ask(ctx) {
			select {
			case <-killed:
				last = true
			default:
			}
		}
		asked <- err
	}()
	chunks := 0
	err = job(jobs.OnProgress(func(jobs.Progress) {
		if chunks++; chunks == n/chunk/4 {
			kill()
		}
	}))
	close(killed)
	ok(t, err, <-asked)
	if stats, err := f.sharded.Stats(ctx); err != nil || stats.Replayed == 0 || len(stats.Devices) != 1 || stats.Devices[0].Node != cpuNode {
		t.Errorf("the CPU has not replayed the GPU's log: %+v, %v", stats, err)
	}
	if err := output.Read(ctx, got); !errors.Is(err, messages.ErrNodeLost) || !errors.Is(err, memory.ErrDeviceLost) {
		t.Errorf("a buffer of the killed node gave %v", err)
	}
	_ = card.Close(ctx) // its node is gone

	// The card is fit for use after the kill, and goes on from the CPU's actors.
	spawn(t, dir, device)
	ok(t, f.askUntilOn(ctx, gpuNode), f.ask(ctx), job(jobs.NeedsLabel("name", gpuNode)), f.sharded.Close(ctx))
	ok(t, rings.Delete(ctx, survivor, "mixers"))
}
