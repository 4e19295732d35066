package streams

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/granary/granary/grains/rings"
	"github.com/granary/granary/grains/streams"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/streams/broker"
	"github.com/granary/granary/ringkernel"
)

// stored counts the store's records and shards.
func (t *test) stored() (n int) {
	db, err := sql.Open("sqlite", "file:"+t.dir+"/state.db?_pragma=busy_timeout(10000)")
	t.must(err)
	defer db.Close()
	t.must(db.QueryRowContext(t.ctx, `SELECT (SELECT COUNT(*) FROM records) + (SELECT COUNT(*) FROM shards WHERE kind LIKE '% r %')`).Scan(&n))
	return n
}

func (t *test) get(path string) (all string) {
	for _, node := range t.cluster.Nodes {
		server := httptest.NewServer(node.Handler())
		answer, err := server.Client().Get(server.URL + path)
		t.must(err)
		body, err := io.ReadAll(answer.Body)
		t.must(errors.Join(err, answer.Body.Close()))
		server.Close()
		all += string(body)
	}
	return all
}

func TestStreamsGoOnThroughChangesAndEndWithTheirRing(t *testing.T) {
	onBoth(t, func(parent *testing.T, open func(*test) bus) {
		t := start(parent, 2)
		b, m := open(t), newModel(2)
		b.create("in", 2)
		b.put("in", m.next(300)...)
		t.run(through(b, "--publish", "counts="+b.url("counts"))...)
		t.run(through(b, "--publish", "counts="+b.url("counts"))...)
		m.check(t, b)
		t.await(b, "counts", m.good)

		t.must(streams.Stop(t.ctx, t.client, "r"))
		if listed := t.run("rings"); !strings.Contains(listed, "stopped") {
			t.Errorf("a stopped ring is listed so:\n%s", listed)
		}
		before := m.good
		b.put("in", m.next(300)...)
		t.must(rings.Reshard(t.ctx, t.client, "r", 3))
		if n := len(b.read("out")); n != before || slices.ContainsFunc(t.tasks(), func(task streams.Task) bool { return task.Running }) {
			t.Fatalf("a stopped ring has written %d replies, or has tasks that run: %+v", n-before, t.tasks())
		}
		t.must(streams.Start(t.ctx, t.client, "r", streams.Config{}))
		b.put("in", m.next(300)...)
		t.must(rings.Reshard(t.ctx, t.client, "r", 5))
		b.put("in", m.next(300)...)
		t.must(t.cluster.Nodes[0].Drain(t.ctx))
		m.check(t, b)

		// A source that was left out for a while is not read again.
		t.run(fold("--to", b.url("out"))...)
		b.put("in", m.next(300)...)
		t.run(through(b)...)
		m.check(t, b)

		t.must(rings.Delete(t.ctx, t.client, "r"))
		t.eventually("nothing is left", func() bool { return t.stored() == 0 && !strings.Contains(t.get("/metrics"), "granary_stream_records") })
		t.run(fold("--from", b.url("in"), "--to", b.url("again"))...)
		if first := t.await(b, "again", m.good)[0]; !strings.Contains(first.value, `"N":1,`) {
			t.Errorf("a new ring of the name starts with %+v", first)
		}
		if t.must(streams.Remove(t.ctx, t.client, "r")); len(t.tasks()) > 0 {
			t.Errorf("after Remove the ring has the tasks %+v", t.tasks())
		}
		if t.log.Count("ring=r") > 0 {
			t.Errorf("the nodes complained:\n%s", t.log)
		}
	})
}

// The sink is held up while the types of the message and the reply change.
func TestANewVersionLosesNothing(parent *testing.T) {
	t := start(parent, 1)
	b, m := newKafka(t), newModel(1)
	b.create("in", 1)
	version := func(file string, n int) []string {
		return []string{"ring", "start", file, "Fold", "--name", "r", "--version", fmt.Sprint(n)}
	}
	t.run(through(b, "--publish", "counts="+b.url("counts"))...)
	t.refused(`no output "counts"`, version("testdata/v2/fold.go", 1)...)
	t.run(through(b)...)
	t.refused("--version above 0", version("testdata/v2/fold.go", 0)...)
	hold := t.hold(b.url("out"))
	b.put("in", m.next(300)...)
	t.caughtUp(300)
	t.run(version("testdata/v2/fold.go", 1)...)
	m.extra = `,"New":true`
	b.put("in", m.next(300)...)
	t.caughtUp(600)
	hold()
	m.check(t, b)
	if all := b.read("out"); !slices.ContainsFunc(all, func(r record) bool { return strings.HasSuffix(r.value, `"Version":2}`) }) {
		t.Errorf("no reply is the new handler's: %v", all)
	}
	t.run(version("testdata/fold.go", 2)...)
	m.extra = ""
	b.put("in", m.next(300)...)
	m.check(t, b)
}

func TestASinkIsNotLeftOutWithRecordsToWrite(parent *testing.T) {
	t := start(parent, 1)
	b, m := newKafka(t), newModel(1)
	b.create("in", 1)
	b.put("in", m.next(100)...)
	release := t.hold(b.url("out"))
	t.run(through(b)...)
	t.caughtUp(100)
	t.run("ring", "stop", "r")
	t.refused("has records yet to write", fold("--from", b.url("in"), "--failed", b.url("failed"))...)
	elsewhere := streams.Config{Sinks: []streams.Sink{{URL: b.url("failed"), Output: streams.Failed}}}
	if err := streams.Start(t.ctx, t.client, "r", elsewhere); !errors.Is(err, ringkernel.ErrOptions) {
		t.Fatalf("got %v, want ErrOptions", err)
	}
	release()
	t.must(streams.Start(t.ctx, t.client, "r", streams.Config{}))
	m.check(t, b)
	t.must(streams.Start(t.ctx, t.client, "r", elsewhere))
}

func TestASinkGoesByItsTopicsLimitOnSize(parent *testing.T) {
	t := start(parent, 1)
	b, m := newKafka(t), newModel(1)
	for _, topic := range []string{"in", "out", "failed"} {
		b.create(topic, 1)
		b.limit(topic, 600)
	}
	b.limit("in", 1<<20)
	t.run(through(b)...)
	b.put("in", m.next(300)...)
	m.check(t, b)
}

func TestLaterPartitionsAreReadAndMonitorsSeeTheOffsets(parent *testing.T) {
	t := start(parent, 1)
	b, m := newKafka(t), newModel(3)
	b.create("in", 1)
	t.run(through(b)...)
	b.with(func(_ *kgo.Client, admin *kadm.Client) error {
		_, err := admin.UpdatePartitions(t.ctx, 3, "in")
		return err
	})
	b.with(func(client *kgo.Client, _ *kadm.Client) (err error) {
		for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
			records := newModel(3).next(300)
			if commit {
				records = m.next(300)
			}
			t.must(client.BeginTransaction())
			t.must(b.produce(client, "in", records...))
			t.must(client.EndTransaction(t.ctx, commit))
		}
		return nil
	}, byHand, kgo.TransactionalID("upstream"))
	m.check(t, b)
	t.eventually("the group and the metrics have no lag", func() (level bool) {
		var sum int64
		b.with(func(_ *kgo.Client, admin *kadm.Client) error {
			offsets, _ := admin.FetchOffsets(t.ctx, "granary.r") // there may be no group yet
			offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
			return nil
		})
		metrics := t.get("/metrics")
		return sum == 2*(300+3) && strings.Contains(metrics, "granary_stream_records_total{") && strings.Contains(metrics, fmt.Sprintf(`granary_stream_lag_records{partition="2",ring="r",url=%q} 0`, b.url("in")))
	})
}

func TestRecordsDeletedUnreadStopTheirPartition(t *testing.T) {
	onBoth(t, func(parent *testing.T, open func(*test) bus) {
		t := start(parent, 1)
		b, m := open(t), newModel(1)
		b.create("in", 1)
		b.put("in", m.next(100)...)
		t.run(through(b)...)
		m.check(t, b)
		t.run("ring", "stop", "r")
		b.put("in", newModel(1).next(10)...)
		switch b := b.(type) {
		case *kafkaBus:
			b.with(func(_ *kgo.Client, admin *kadm.Client) error {
				_, err := admin.DeleteRecords(t.ctx, kadm.Offsets{"in": {0: {Topic: "in", At: 110}}})
				return err
			})
		case *natsBus:
			b.with(func(js jetstream.JetStream) error {
				s, err := js.Stream(t.ctx, "in")
				t.must(err)
				return s.Purge(t.ctx)
			})
		}
		b.put("in", m.next(100)...)
		t.refused("before the ring read them", through(b)...)
		t.run("ring", "stop", "r") // which is no consent to the loss
		t.refused("before the ring read them", through(b)...)
		task := t.task("the partition fails", failing("--skip-lost"))
		t.eventually("the status warns", func() bool { return strings.Contains(t.run("status"), "the broker has deleted offsets") })
		if metrics := t.get("/metrics"); task.Running || task.Lag < 100 || !strings.Contains(metrics, fmt.Sprintf(`granary_stream_failing{partition="0",ring="r",url=%q} 1`, b.url("in"))) {
			t.Errorf("the task is %+v, and the metrics\n%s", task, metrics)
		}
		t.run(through(b, "--skip-lost")...)
		m.check(t, b)
	})
}

func TestEventTimeWaitsForAnEmptyPartitionUntilThatIsIdle(parent *testing.T) {
	t := start(parent, 1)
	b := newKafka(t)
	b.create("in", 3)
	event := func(partition int32, at int64) record {
		return record{key: "k", partition: partition, value: fmt.Sprintf(`{"At":%d,"X":%[1]d}`, at)}
	}
	b.put("in", event(0, 30), event(0, 10), event(0, 50), event(0, 5), event(0, 1<<62), event(0, time.Now().AddDate(1, 0, 0).UnixMilli()), event(0, 200), event(1, 40), event(1, 20), event(1, 200))
	t.run(through(b, "--time", "At", "--lateness", "20ms", "--idle-after", "0")...)
	t.caughtUp(10)
	if out := b.read("out"); len(out) > 0 {
		t.Fatalf("these ran before the empty partition was heard: %v", out)
	}
	t.refused("go by --time At", fold("--time", "X", "--lateness", "20ms")...)
	t.run(through(b, "--time", "At", "--lateness", "20ms", "--idle-after", "100ms")...)
	var want chain
	for i, r := range t.await(b, "out", 5) {
		if want = want.with(int64(10 * (i + 1))); r.value != fmt.Sprintf(`{"N":%d,"Hash":%d}`, want.N, want.Hash) {
			t.Fatalf("reply %d is %s, want %v", i, r.value, want)
		}
	}
	failed := fmt.Sprint(t.await(b, "failed", 3))
	for _, words := range []string{"over 1h0m0s ahead", `{"At":5,"X":5}`, "is late", "1970-01-01T00:00:00.005Z", "check the unit", "granary-offset:4"} {
		if !strings.Contains(failed, words) {
			t.Errorf("the failed records lack %q: %s", words, failed)
		}
	}
	t.task("the empty partition is idle", func(task streams.Task) bool { return task.Partition == 2 && task.Idle })
	b.stop()
	t.eventually("no partition is idle in an outage", func() bool {
		return !slices.ContainsFunc(t.tasks(), func(task streams.Task) bool { return task.Idle })
	})
	b.start()
}

func TestEachSourceMayFeedItsOwnHandler(parent *testing.T) {
	t := start(parent, 1)
	b := newKafka(t)
	b.create("any", 1)
	b.create("divisors", 1)
	b.put("any", record{key: "7", value: `{"Deposit":100}`}, record{key: "seven", value: `{"Deposit":1}`}, record{key: "7", value: `{"Divide":0}`})
	t.run("ring", "start", "testdata/fold.go", "Deposit", "--name", "r", "--uint64-keys",
		"--from", b.url("any"), "--from", "Divide="+b.url("divisors"), "--to", b.url("out"), "--failed", b.url("failed"))
	t.await(b, "out", 1)
	b.put("divisors", record{key: "7", value: "0"}, record{key: "7", value: "4"})
	var got []string
	for _, r := range append(t.await(b, "out", 2), t.await(b, "failed", 3)...) {
		got = append(got, fmt.Sprint(r.headers["granary-topic"], r.headers["granary-offset"], " ", r.key, " ", r.value))
	}
	want := []string{" 7 100", " 7 25", `any1 seven {"Deposit":1}`, `any2 7 {"Divide":0}`, "divisors0 7 0"}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheKeyOfANATSMessage(parent *testing.T) {
	t := start(parent, 1)
	b := newNATS(t)
	b.with(func(js jetstream.JetStream) error {
		_, err := js.CreateStream(t.ctx, jetstream.StreamConfig{Name: "shared", Subjects: []string{"below.>", "other", "out.>"}})
		return err
	})
	t.run("ring", "start", "testdata/fold.go", "Deposit", "--name", "r", "--to", b.subject("out"), "--failed", b.subject("failed"),
		"--from", b.subject("plain"), "--from", b.subject("below"), "--from", b.subject("two.*.and.*"))
	b.with(func(js jetstream.JetStream) error {
		for _, m := range []*nats.Msg{
			{Subject: "plain"}, {Subject: "plain", Header: nats.Header{"Key": {"a b"}}}, {Subject: "plain", Header: nats.Header{"Key-Base64": {"IAo="}}},
			{Subject: "other"}, {Subject: "below.c.d"}, {Subject: "other"}, {Subject: "two.e.and.f"},
		} {
			m.Data = []byte(`{"Deposit":1}`)
			_, err := js.PublishMsg(t.ctx, m)
			t.must(err)
		}
		return nil
	})
	var got []string
	t.eventually("all have replies", func() bool {
		got = nil
		for _, m := range b.messages("out.>") {
			got = append(got, m.Subject()+" "+m.Headers().Get("Key")+m.Headers().Get("Key-Base64"))
		}
		return len(got) >= 5
	})
	want := []string{"out.%20%0A IAo=", "out.a%20b a b", "out.c.d c.d", "out.e.f e.f", "out.plain plain"}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	// The expiry of other subjects is no loss.
	t.task("the source has passed the other subjects", func(task streams.Task) bool { return task.URL == b.subject("below") && task.Offset == 9 })
}

func TestAMistakeIsOneErrorAndMakesNothing(parent *testing.T) {
	t := start(parent, 1)
	b, down := newKafka(t), newNATS(t)
	b.create("in", 1)
	down.stop()
	from := b.url("in")
	for words, flags := range map[string][]string{
		"no such topic":             {"--from", b.url("inn"), "--to", b.url("out")},
		"cannot connect":            {"--from", from, "--to", b.url("out"), "--failed", down.url("failed")},
		"kafka://HOST:PORT/TOPIC":   {"--from", "in"},
		"GRANARY_SECRET_ABSENT":     {"--from", from + "?sasl=plain&user=u&password-secret=absent"},
		"before its host":           {"--from", strings.Replace(from, "//", "//u:hunter2@", 1)},
		"give password-secret=NAME": {"--to", from + "?password=hunter2"},
		`no time field "Time"`:      {"--from", from, "--time", "Time"},
		`no handler "Other"`:        {"--from", "Other=" + from},
		`no output "count"`:         {"--publish", "count=" + b.url("out")},
		"both a source and a sink":  {"--from", from, "--failed", from},
		"without --time":            {"--from", from, "--lateness", "1s"},
		"without --from":            {"--time", "At"},
		"--to is empty":             {"--from", from, "--to", ""},
	} {
		if out := t.refused(words, fold(flags...)...); strings.Contains(out, "hunter2") {
			t.Errorf("the error has the password: %s", out)
		}
	}
	if t.stored() != 0 || b.LeaderFor("out", 0) >= 0 {
		t.Error("a ring or a topic has been made")
	}
	t.refused(`no ring "r"`, "ring", "stop", "r")
}

// It is not parallel, since it changes what the nodes that start meanwhile have.
func TestOnlyNodesThatHaveThePackageGetItsWork(parent *testing.T) {
	t := newTest(parent)
	b, m, drivers := newKafka(t), newModel(4), broker.Drivers
	b.create("in", 4)
	t.cluster = granarytest.Start(t, 0)
	broker.Drivers = nil
	t.join()
	broker.Drivers, t.client = drivers, t.cluster.Client()
	t.refused(`import _ "github.com/granary/granary/grains/streams/kafka"`, through(b)...)
	t.join()
	b.put("in", m.next(100)...)
	t.run(through(b)...)
	m.check(t, b)
	if tasks := t.tasks(); slices.ContainsFunc(tasks, func(task streams.Task) bool { return task.Node != "node-2" }) {
		t.Errorf("the tasks are %+v", tasks)
	}
}
