package streams

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A gate is a listener that keeps its port while its broker is down, so that nothing else can take that.
type gate struct {
	net.Listener
	conns chan net.Conn
}

func newGate(t *test) *gate {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	t.must(err)
	t.Cleanup(func() { l.Close() })
	g := &gate{l, make(chan net.Conn)}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			select {
			case g.conns <- conn:
			case <-time.After(200 * time.Millisecond):
				conn.Close()
			}
		}
	}()
	return g
}

// An opening is a gate as one run of its broker has it.
type opening struct {
	*gate
	life context.Context
	end  context.CancelFunc
}

func (g *gate) open() opening {
	life, end := context.WithCancel(context.Background())
	return opening{g, life, end}
}

func (o opening) Close() error { o.end(); return nil }

func (o opening) Accept() (net.Conn, error) {
	select {
	case conn := <-o.conns:
		context.AfterFunc(o.life, func() { conn.Close() })
		return conn, nil
	case <-o.life.Done():
		return nil, net.ErrClosed
	}
}

// tombstone stands for a value of null.
const tombstone = "(null)"

type kafkaBus struct {
	*kfake.Cluster
	t       *test
	gate    *gate
	options []kfake.Opt
	// secure are the options of the test's own clients.
	secure []kgo.Opt
}

func newKafka(t *test, options ...kfake.Opt) *kafkaBus {
	b := &kafkaBus{t: t, gate: newGate(t)}
	b.options = append(slices.Clone(options), kfake.NumBrokers(1), kfake.DefaultNumPartitions(2), kfake.DataDir(t.TempDir()),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return b.gate.open(), nil }))
	b.start()
	t.Cleanup(b.stop)
	return b
}

func (b *kafkaBus) start() {
	var err error
	b.Cluster, err = kfake.NewCluster(b.options...)
	b.t.must(err)
}

func (b *kafkaBus) stop() { b.Close() }
func (b *kafkaBus) url(topic string) string {
	return fmt.Sprintf("kafka://%s/%s", b.gate.Addr(), topic)
}

func (b *kafkaBus) with(f func(*kgo.Client, *kadm.Client) error, options ...kgo.Opt) {
	b.t.Helper()
	client, err := kgo.NewClient(slices.Concat(b.secure, options, []kgo.Opt{kgo.SeedBrokers(b.gate.Addr().String()), kgo.DisableClientMetrics()})...)
	b.t.must(err)
	defer client.Close()
	b.t.must(f(client, kadm.NewClient(client)))
}

func (b *kafkaBus) create(topic string, partitions int) {
	b.with(func(_ *kgo.Client, admin *kadm.Client) error {
		_, err := admin.CreateTopic(b.t.ctx, int32(partitions), 1, nil, topic)
		return err
	})
}

func (b *kafkaBus) remove(topic string) {
	b.with(func(_ *kgo.Client, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(b.t.ctx, topic)
		return err
	})
}

func (b *kafkaBus) limit(topic string, bytes int) {
	b.with(func(_ *kgo.Client, admin *kadm.Client) error {
		_, err := admin.AlterTopicConfigs(b.t.ctx, []kadm.AlterConfig{{Name: "max.message.bytes", Value: new(fmt.Sprint(bytes))}}, topic)
		return err
	})
}

func (b *kafkaBus) produce(client *kgo.Client, topic string, records ...record) error {
	var all []*kgo.Record
	for _, r := range records {
		if all = append(all, &kgo.Record{Topic: topic, Partition: r.partition, Key: []byte(r.key), Value: []byte(r.value)}); r.value == tombstone {
			all[len(all)-1].Value = nil
		}
	}
	return client.ProduceSync(b.t.ctx, all...).FirstErr()
}

var byHand = kgo.RecordPartitioner(kgo.ManualPartitioner())

func (b *kafkaBus) put(topic string, records ...record) {
	b.with(func(client *kgo.Client, _ *kadm.Client) error { return b.produce(client, topic, records...) }, byHand)
}

func (b *kafkaBus) read(topic string) (all []record) {
	b.with(func(client *kgo.Client, admin *kadm.Client) error {
		listed, err := admin.ListCommittedOffsets(b.t.ctx, topic)
		ends := map[int32]int64{}
		listed.Each(func(o kadm.ListedOffset) {
			if o.Offset > 0 {
				ends[o.Partition] = o.Offset
			}
		})
		for err == nil && len(ends) > 0 {
			ctx, cancel := context.WithTimeout(b.t.ctx, 2*time.Second)
			fetches := client.PollFetches(ctx)
			if cancel(); errors.Is(fetches.Err(), context.DeadlineExceeded) { // the rest was aborted
				break
			}
			err = fetches.Err()
			for r := range fetches.RecordsAll() {
				if r.Offset+1 >= ends[r.Partition] {
					delete(ends, r.Partition)
				}
				headers := map[string]string{}
				for _, h := range r.Headers {
					headers[h.Key] = string(h.Value)
				}
				if !r.Attrs.IsControl() {
					all = append(all, record{string(r.Key), string(r.Value), r.Partition, headers})
				}
			}
		}
		return err
	}, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	return all
}

// A natsBus has a stream for each topic, whose subjects are the topic's name and a key.
type natsBus struct {
	t       *test
	server  *server.Server
	options *server.Options
	secure  []nats.Option
	gate    *gate
	opening opening
}

func newNATS(t *test, change ...func(*server.Options)) *natsBus {
	b := &natsBus{t: t, gate: newGate(t), options: &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true}}
	for _, f := range change {
		f(b.options)
	}
	b.start()
	t.Cleanup(b.stop)
	return b
}

// start runs the server on a port of its own, to which the gate leads.
func (b *natsBus) start() {
	s, err := server.NewServer(b.options.Clone())
	b.t.must(err)
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		b.t.Fatal("the NATS server does not start")
	}
	o := b.gate.open()
	b.server, b.opening = s, o
	address := s.Addr().String()
	go func() {
		for conn, err := o.Accept(); err == nil; conn, err = o.Accept() {
			go relay(conn, address)
		}
	}()
}

func (b *natsBus) stop() {
	b.opening.Close()
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

func (b *natsBus) url(topic string) string { return b.subject(topic + ".*") }
func (b *natsBus) subject(s string) string { return fmt.Sprintf("nats://%s/%s", b.gate.Addr(), s) }

func (b *natsBus) with(f func(jetstream.JetStream) error) {
	b.t.Helper()
	conn, err := nats.Connect(b.gate.Addr().String(), append(slices.Clone(b.secure), nats.Timeout(time.Minute))...)
	b.t.must(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	b.t.must(err)
	b.t.must(f(js))
}

// create gives the stream so short a window that the server's own deduplication is no help.
func (b *natsBus) create(topic string, _ int) {
	b.with(func(js jetstream.JetStream) error {
		_, err := js.CreateStream(b.t.ctx, jetstream.StreamConfig{Name: topic, Subjects: []string{topic + ".*"}, Duplicates: 100 * time.Millisecond})
		return err
	})
}

func (b *natsBus) remove(topic string) {
	b.with(func(js jetstream.JetStream) error {
		name, err := js.StreamNameBySubject(b.t.ctx, topic+".*")
		b.t.must(err)
		return js.DeleteStream(b.t.ctx, name)
	})
}

func (b *natsBus) limit(topic string, bytes int) {
	b.with(func(js jetstream.JetStream) error {
		s, err := js.Stream(b.t.ctx, topic)
		b.t.must(err)
		config := s.CachedInfo().Config
		config.MaxMsgSize = int32(bytes)
		_, err = js.UpdateStream(b.t.ctx, config)
		return err
	})
}

func (b *natsBus) put(topic string, records ...record) {
	b.with(func(js jetstream.JetStream) error {
		var acks []jetstream.PubAckFuture
		for _, r := range records {
			ack, err := js.PublishAsync(topic+"."+r.key, []byte(r.value))
			if err != nil {
				return err
			}
			acks = append(acks, ack)
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				return err
			}
		}
		return nil
	})
}

func (b *natsBus) read(topic string) (all []record) {
	for _, m := range b.messages(topic + ".*") {
		r := record{key: strings.TrimPrefix(m.Subject(), topic+"."), value: string(m.Data()), headers: map[string]string{}}
		for name, values := range m.Headers() {
			r.headers[name] = values[0]
		}
		all = append(all, r)
	}
	return all
}

func (b *natsBus) messages(subject string) (all []jetstream.Msg) {
	b.with(func(js jetstream.JetStream) error {
		name, err := js.StreamNameBySubject(b.t.ctx, subject)
		if err != nil {
			return err
		}
		c, err := js.CreateConsumer(b.t.ctx, name, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, FilterSubject: subject, MemoryStorage: true, InactiveThreshold: time.Minute})
		if err != nil || c.CachedInfo().NumPending == 0 {
			return err
		}
		for {
			batch, err := c.Fetch(int(c.CachedInfo().NumPending))
			if err != nil {
				return err
			}
			for m := range batch.Messages() {
				all = append(all, m)
			}
			// In a cluster, this server may have yet to hear where the consumer is.
			if err := batch.Error(); !errors.Is(err, nats.ErrNoResponders) || b.t.ctx.Err() != nil {
				return err
			}
		}
	})
	return all
}

func relay(conn net.Conn, address string) {
	defer conn.Close()
	upstream, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(upstream, conn) // either end may close
		upstream.Close()
	}()
	_, _ = io.Copy(conn, upstream)
}
