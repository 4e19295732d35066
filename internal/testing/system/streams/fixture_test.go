package streams

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/cli"
	"github.com/granary/granary/grains/streams"
	_ "github.com/granary/granary/grains/streams/kafka"
	_ "github.com/granary/granary/grains/streams/nats"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/testing/testenv"
)

// asCommand makes the test's own program the stock one.
const asCommand = "STREAMS_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		cli.Main()
	}
	interceptWriters()
	if err := flag.Set("test.parallel", "4"); err != nil { // they mostly wait
		panic(err)
	}
	os.Exit(m.Run())
}

func command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// A test has a cluster whose ring is called r.
type test struct {
	*testing.T
	ctx     context.Context
	dir     string
	log     *testenv.Transcript
	cluster *granarytest.Cluster
	client  *granary.Client
	address string
}

func newTest(t *testing.T) *test {
	testenv.Program(t, "cc")
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	return &test{T: t, ctx: ctx, dir: t.TempDir(), log: new(testenv.Transcript)}
}

// start runs nodes in the test's process.
func start(parent *testing.T, nodes int) *test {
	parent.Parallel()
	t := newTest(parent)
	for t.cluster = granarytest.Start(t, 0); nodes > 0; nodes-- {
		t.join()
	}
	t.client = t.cluster.Client()
	return t
}

func (t *test) join() *granary.Node {
	node := t.cluster.Add(granary.Config{
		DataDir: t.dir, SecretsDir: t.dir + "/secrets", Devices: []string{"cpu"}, Lease: 5 * time.Second,
		Logger: slog.New(slog.NewTextHandler(io.MultiWriter(t.log, t.Output()), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	t.address = node.Address()
	return node
}

func (t *test) must(err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func (t *test) eventually(what string, holds func() bool) {
	for t.Helper(); !holds(); time.Sleep(150 * time.Millisecond) {
		if t.ctx.Err() != nil {
			tasks, err := streams.Describe(context.Background(), t.client, "r")
			t.Fatalf("never: %s; the tasks are %+v (%v)", what, tasks, err)
		}
	}
}

func (t *test) try(args ...string) (output string, _ error) {
	out, err := command(t.ctx, append(args, "--addr", t.address)...).CombinedOutput()
	return string(out), err
}

func (t *test) run(args ...string) string {
	t.Helper()
	out, err := t.try(args...)
	if err != nil {
		t.Fatalf("%q: %v: %s", args, err, out)
	}
	return out
}

// refused expects one line with some words.
func (t *test) refused(words string, args ...string) string {
	t.Helper()
	out, err := t.try(args...)
	if err == nil || !strings.Contains(out, words) || strings.Count(out, "\n") != 1 {
		t.Fatalf("%q gave %v: %s\nwant one error with %q", args, err, out, words)
	}
	return out
}

func fold(flags ...string) []string {
	return append([]string{"ring", "start", "testdata/fold.go", "Fold", "--name", "r", "--shards", "4"}, flags...)
}

func (t *test) tasks() []streams.Task {
	tasks, err := streams.Describe(t.ctx, t.client, "r")
	t.must(err)
	return tasks
}

// task waits for one of which something holds.
func (t *test) task(what string, holds func(streams.Task) bool) (found streams.Task) {
	t.Helper()
	t.eventually(what, func() bool {
		tasks := t.tasks()
		i := slices.IndexFunc(tasks, holds)
		if i >= 0 {
			found = tasks[i]
		}
		return i >= 0
	})
	return found
}

func failing(words string) func(streams.Task) bool {
	return func(task streams.Task) bool { return task.Error != "" && strings.Contains(task.Error, words) }
}

func (t *test) caughtUp(offsets int64) {
	t.Helper()
	t.eventually("the sources have caught up", func() bool {
		var sum int64
		for _, task := range t.tasks() {
			if sum += task.Offset; task.Lag > 0 || !task.Running {
				return false
			}
		}
		return sum >= offsets
	})
}

type record struct {
	key, value string
	partition  int32
	headers    map[string]string
}

// A bus is a broker of either type.
type bus interface {
	url(topic string) string
	// create makes a topic, with some partitions if the broker has such things.
	create(topic string, partitions int)
	remove(topic string)
	// limit bounds the size of its records.
	limit(topic string, bytes int)
	put(topic string, records ...record)
	// read returns all that has been committed.
	read(topic string) []record
	stop()
	start()
}

func onBoth(t *testing.T, body func(*testing.T, func(*test) bus)) {
	t.Parallel()
	t.Run("kafka", func(t *testing.T) { body(t, func(t *test) bus { return newKafka(t) }) })
	t.Run("nats", func(t *testing.T) { body(t, func(t *test) bus { return newNATS(t) }) })
}

// await returns a topic's records once it has so many.
func (t *test) await(b bus, topic string, n int) (all []record) {
	t.Helper()
	t.eventually(fmt.Sprintf("%s has %d records", topic, n), func() bool {
		all = b.read(topic)
		return len(all) >= n
	})
	return all
}

type chain struct{ N, Hash int64 }

func (c chain) with(x int64) chain { return chain{c.N + 1, (c.Hash*31 + x + 1000/x) % 1_000_003} }

// A model makes records for Fold, and knows what must come of them.
type model struct {
	*rand.Rand
	partitions int32
	// extra goes at the end of each value.
	extra   string
	replies map[string][]chain
	good    int
	failed  []string
}

func newModel(partitions int32) *model {
	return &model{Rand: rand.New(rand.NewPCG(1, 2)), partitions: partitions, replies: map[string][]chain{}}
}

// next returns records, of which one in fifty cannot be read and as many make the handler fault.
func (m *model) next(n int) (all []record) {
	for range n {
		number, x := m.Int32N(40), 1+m.Int64N(1000)
		r := record{key: fmt.Sprint("k", number), partition: number % m.partitions, value: fmt.Sprintf(`{"At":0,"X":%d%s}`, x, m.extra)}
		switch m.IntN(50) {
		case 0:
			r.value = fmt.Sprint("no JSON ", len(m.failed))
			m.failed = append(m.failed, r.key+" "+r.value)
		case 1:
			r.value = fmt.Sprintf(`{"At":%d,"X":0%s}`, len(m.failed), m.extra)
			m.failed = append(m.failed, r.key+" "+r.value)
		default:
			var last chain
			if earlier := m.replies[r.key]; earlier != nil {
				last = earlier[len(earlier)-1]
			}
			m.replies[r.key], m.good = append(m.replies[r.key], last.with(x)), m.good+1
		}
		all = append(all, r)
	}
	return all
}

// check wants each reply once and in order in out, and each failure once in failed.
func (m *model) check(t *test, b bus) {
	t.Helper()
	got, out := map[string][]chain{}, t.await(b, "out", m.good)
	for _, r := range out {
		var c chain
		t.must(json.NewDecoder(bytes.NewBufferString(r.value)).Decode(&c))
		got[r.key] = append(got[r.key], c)
	}
	for key, want := range m.replies {
		if !slices.Equal(got[key], want) || len(out) != m.good {
			t.Fatalf("there are %d replies, want %d; those of %s are\n%v, want\n%v", len(out), m.good, key, got[key], want)
		}
	}
	var failed []string
	for _, r := range t.await(b, "failed", len(m.failed)) {
		if failed = append(failed, r.key+" "+r.value); r.headers["granary-offset"] == "" || r.headers["granary-reason"] == "" || !strings.HasPrefix(r.headers["granary-topic"], "in") {
			t.Fatalf("a failed record does not say where it was and why: %+v", r)
		}
	}
	if slices.Sort(failed); !slices.Equal(failed, slices.Sorted(slices.Values(m.failed))) {
		t.Fatalf("the failed records are %q, want %q", failed, m.failed)
	}
}

func through(b bus, flags ...string) []string {
	return fold(append(flags, "--from", b.url("in"), "--to", b.url("out"), "--failed", b.url("failed"))...)
}
