package streams

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/grains/streams"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/internal/streams/broker"
)

// An interception stands in for the writing of a batch, which it may do all or part of.
type interception func(ctx context.Context, records []broker.Record, write func(context.Context, []broker.Record) error) error

// interceptions are by a sink's URL.
var interceptions sync.Map

func (t *test) intercept(url string, f interception) {
	interceptions.Store(url, f)
	t.Cleanup(func() { interceptions.Delete(url) })
}

func interceptWriters() {
	for scheme, driver := range broker.Drivers {
		broker.Drivers[scheme] = func(ctx context.Context, u *broker.URL, c *broker.Credentials) (broker.Client, error) {
			client, err := driver(ctx, u, c)
			return interceptedClient{client, u.String()}, err
		}
	}
}

type interceptedClient struct {
	broker.Client
	url string
}

func (c interceptedClient) Write(ctx context.Context, name string) (broker.Writer, error) {
	w, err := c.Client.Write(ctx, name)
	return interceptedWriter{w, c.url}, err
}

type interceptedWriter struct {
	broker.Writer
	url string
}

func (w interceptedWriter) Write(ctx context.Context, records []broker.Record) error {
	write := w.Writer.Write
	if f, found := interceptions.Load(w.url); found {
		return f.(interception)(ctx, records, write)
	}
	return write(ctx, records)
}

// A kill seldom falls between the broker's commit and the ring's, so here every sink's run ends there for a while.
func TestABatchInDoubtIsWrittenOnce(t *testing.T) {
	onBoth(t, func(parent *testing.T, open func(*test) bus) {
		t := start(parent, 1)
		b, m := open(t), newModel(1)
		b.create("in", 1)
		b.create("out", 2)
		var batches atomic.Int32
		t.intercept(b.url("out"), func(ctx context.Context, records []broker.Record, write func(context.Context, []broker.Record) error) error {
			n := batches.Add(1)
			switch _, atomically := b.(*kafkaBus); {
			case n > 4:
				return write(ctx, records)
			case n == 2:
				return errors.New("the batch was not sent")
			case n != 4 && !atomically:
				records = records[:(len(records)+1)/2]
			}
			err := write(ctx, records)
			time.Sleep(250 * time.Millisecond) // past the window of the NATS stream
			return errors.Join(err, errors.New("the answer was lost"))
		})
		t.run(through(b)...)
		t.eventually("five batches were tried", func() bool {
			b.put("in", m.next(20)...)
			return batches.Load() > 4
		})
		m.check(t, b)
		t.run("ring", "stop", "r")
		m.check(t, b)
	})
}

func TestASinkThatWakesAfterItsSuccessorAddsNothing(t *testing.T) {
	onBoth(t, func(parent *testing.T, open func(*test) bus) {
		t := start(parent, 1)
		b, m := open(t), newModel(1)
		b.create("in", 1)
		var frozen atomic.Bool
		wake, woken := make(chan struct{}), make(chan error, 1)
		t.intercept(b.url("out"), func(ctx context.Context, records []broker.Record, write func(context.Context, []broker.Record) error) error {
			if frozen.Swap(true) {
				return write(ctx, records)
			}
			select {
			case <-wake:
			case <-parent.Context().Done(): // the test has failed, and its nodes are about to close
				return parent.Context().Err()
			}
			err := write(t.ctx, records) // a frozen process does not see its context end
			woken <- err
			return err
		})
		t.run(through(b)...)
		b.put("in", m.next(300)...)
		t.eventually("the sink has a batch", frozen.Load)

		s, err := store.Open(t.ctx, "sqlite:"+t.dir+"/state.db")
		t.must(err)
		defer s.Close()
		view, err := s.Read(t.ctx, store.ShardID{})
		t.must(err)
		t.join()
		t.must(s.Release(t.ctx, view.Leases[slices.IndexFunc(view.Leases, func(l store.Lease) bool { return l.Node.Name == "node-1" })].ID))
		m.check(t, b)
		close(wake)
		if _, fences := b.(*kafkaBus); (<-woken != nil) != fences {
			t.Error("Kafka should refuse the old batch, and NATS drop it as a repeat")
		}
		b.put("in", m.next(100)...)
		m.check(t, b)
	})
}

// doubt has a sink write a batch, or on NATS half of it, and lose the answer. It returns once the ring is stopped with that batch in doubt.
func (t *test) doubt(b bus, url string, start func()) {
	written := make(chan error, 1)
	t.intercept(url, func(ctx context.Context, records []broker.Record, write func(context.Context, []broker.Record) error) error {
		if _, atomically := b.(*kafkaBus); !atomically {
			records = records[:(len(records)+1)/2]
		}
		written <- write(ctx, records)
		<-ctx.Done()
		return ctx.Err()
	})
	start()
	t.must(<-written)
	t.must(streams.Stop(t.ctx, t.client, "r"))
	interceptions.Delete(url)
}

// A moved is a bus whose topic out has first had some records, and then goes on as another.
type moved struct {
	bus
	before []record
	to     bus
	topic  string
}

func (m moved) read(topic string) []record {
	if topic == "out" {
		return slices.Concat(m.before, m.to.read(m.topic))
	}
	return m.bus.read(topic)
}

func TestASinkThatIsPointedElsewhereSettlesItsBatchFirst(t *testing.T) {
	onBoth(t, func(parent *testing.T, open func(*test) bus) {
		t := start(parent, 1)
		b, other, m := open(t), open(t), newModel(1)
		b.create("in", 1)
		to := func(url string) []string {
			return fold("--from", b.url("in"), "--to", url, "--failed", b.url("failed"))
		}
		doubt := func(on bus, url string) { t.doubt(on, url, func() { b.put("in", m.next(100)...) }) }
		t.run(to(b.url("out"))...)
		doubt(b, b.url("out"))
		before := b.read("out")
		t.run(to(other.url("second"))...)
		m.check(t, moved{b, before, other, "second"})

		// While the old broker is down, nothing is written.
		doubt(other, other.url("second"))
		before = append(before, other.read("second")...)
		other.stop()
		t.refused("gone=", to(b.url("third"))...)
		other.start()
		m.check(t, moved{b, before, b, "third"})

		// The same broker has another address and topic, and the old address leads nowhere.
		before = append(before, b.read("third")...)
		door, address := newGate(t).open(), hostOf(b)
		go func() {
			for conn, err := door.Accept(); err == nil; conn, err = door.Accept() {
				go relay(conn, address)
			}
		}()
		url := strings.Replace(b.url("fourth"), address, door.Addr().String(), 1)
		t.run(to(url)...)
		doubt(b, url)
		door.end()
		before = append(before, b.read("fourth")...)
		t.run(to(b.url("fifth"))...)
		m.check(t, moved{b, before, b, "fifth"})

		// What went with a deleted topic is written again.
		before = append(before, b.read("fifth")...)
		doubt(b, b.url("fifth"))
		b.remove("fifth")
		t.run(to(other.url("sixth"))...)
		m.check(t, moved{b, before, other, "sixth"})

		// So is what went to a broker that is said to be gone.
		before = append(before, other.read("sixth")...)
		doubt(other, other.url("sixth"))
		other.stop()
		t.run(to(b.url("seventh") + "?gone=" + hostOf(other))...)
		m.check(t, moved{b, before, b, "seventh"})
		other.start()
	})
}

func TestASinkDoesNotLeaveAQueueWithABatchInDoubt(parent *testing.T) {
	t := start(parent, 1)
	b := newNATS(t)
	b.with(func(js jetstream.JetStream) error {
		_, err := js.CreateStream(t.ctx, jetstream.StreamConfig{Name: "queue", Subjects: []string{"queue.*"}, Retention: jetstream.WorkQueuePolicy})
		return err
	})
	to := func(topic string) []string { return fold("--from", b.url("in"), "--to", b.url(topic)) }
	t.run(to("queue")...)
	t.doubt(b, b.url("queue"), func() { b.put("in", newModel(1).next(10)...) })
	t.refused("cannot be read back", to("out")...)
	t.run(to("queue")...)
}

// The running sink writes to the new stream, with a mark of the old one.
func TestABatchInDoubtIsFoundInAStreamThatWasMadeAgain(parent *testing.T) {
	t := start(parent, 1)
	b, m := newNATS(t), newModel(1)
	b.create("out", 1)
	made := time.Now().Unix()
	t.run(through(b)...)
	b.put("in", m.next(10)...)
	m.check(t, b)
	before := b.read("out")
	t.eventually("a new stream would have another id", func() bool { return time.Now().Unix() > made })
	t.doubt(b, b.url("out"), func() {
		b.remove("out")
		b.create("out", 1)
		b.put("in", m.next(100)...)
	})
	t.run(through(b)...)
	m.check(t, moved{b, before, b, "out"})
}

func hostOf(b bus) string { return strings.Split(b.url(""), "/")[2] }

func TestABatchIsFoundThoughKafkaHasForgottenItsMark(parent *testing.T) {
	t := start(parent, 1)
	b, m := newKafka(t), newModel(1)
	b.create("in", 1)
	t.run(through(b)...)
	forget := func() {
		b.with(func(_ *kgo.Client, admin *kadm.Client) error {
			groups, err := admin.ListGroups(t.ctx)
			t.must(err)
			deleted, err := admin.DeleteGroups(t.ctx, groups.Groups()...)
			return errors.Join(err, deleted.Error())
		})
		t.run(through(b)...)
		b.put("in", m.next(100)...)
		m.check(t, b)
	}
	t.doubt(b, b.url("out"), func() { b.put("in", m.next(100)...) })
	forget()

	// The batch before one that was never written is not taken for that.
	sent := make(chan struct{})
	t.intercept(b.url("out"), func(ctx context.Context, _ []broker.Record, _ func(context.Context, []broker.Record) error) error {
		close(sent)
		<-ctx.Done()
		return ctx.Err()
	})
	b.put("in", m.next(100)...)
	<-sent
	t.run("ring", "stop", "r")
	interceptions.Delete(b.url("out"))
	forget()
}

func TestARecordThatIsTooLargeGoesToTheFailedOnesOnce(t *testing.T) {
	onBoth(t, func(parent *testing.T, open func(*test) bus) {
		t := start(parent, 1)
		b := open(t)
		for _, topic := range []string{"in", "out", "failed"} {
			b.create(topic, 1)
		}
		b.limit("out", 600)
		b.limit("failed", 800)
		small, large := strings.Repeat("0,", 127)+"0", strings.Repeat("1000000000,", 127)+"0"
		b.put("in", record{key: "k", value: "[" + small + "]"}, record{key: "k", value: "[" + large + "]"}, record{key: "k", value: "[" + small + "]"})
		echo := []string{"ring", "start", "testdata/fold.go", "Echo", "--name", "r", "--from", b.url("in"), "--to", b.url("out")}
		_, _ = t.try(echo...) // which may see the failure
		t.task("with nowhere to go, it holds up its sink", failing("writing"))
		echo = append(echo, "--failed", b.url("failed"))
		t.doubt(b, b.url("failed"), func() { t.run(echo...) })
		t.run(echo...)
		b.put("in", record{key: "k", value: strings.Repeat("x", 1000)})
		t.await(b, "out", 2)
		t.await(b, "failed", 2)
		t.run("ring", "stop", "r")
		out, failed := b.read("out"), b.read("failed")
		if len(out) != 2 || len(failed) != 2 || !strings.Contains(failed[0].headers["granary-reason"], "too large for topic out") || !strings.HasPrefix(failed[0].value, "[1000000000,") ||
			!strings.Contains(failed[1].headers["granary-reason"], "of 1000 bytes, is cut short") || !strings.HasPrefix(failed[1].value, "xxx") {
			t.Errorf("the replies are %v, and the failed records %v", out, failed)
		}
	})
}

// hold keeps a sink from writing until the function is called.
func (t *test) hold(url string) (release func()) {
	released := make(chan struct{})
	t.intercept(url, func(ctx context.Context, records []broker.Record, write func(context.Context, []broker.Record) error) error {
		if _, err := wait.For(ctx, released); err != nil {
			return err
		}
		return write(ctx, records)
	})
	return func() { close(released) }
}
