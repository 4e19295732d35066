package streams

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/granary/granary/internal/streams/broker"
)

// newNATSCluster returns one of three servers.
func newNATSCluster(t *test) (first *natsBus) {
	var gates []*gate
	var routes []*url.URL
	for range 3 {
		gates = append(gates, newGate(t))
		routes = append(routes, &url.URL{Scheme: "nats", Host: gates[len(gates)-1].Addr().String()})
	}
	var all []*natsBus
	for i, g := range gates {
		b := newNATS(t, func(o *server.Options) {
			o.ServerName, o.Routes = fmt.Sprint("s", i), routes
			o.Cluster = server.ClusterOpts{Name: "c", Host: "127.0.0.1", Port: server.RANDOM_PORT}
		})
		o := g.open()
		t.Cleanup(o.end)
		go func() {
			for conn, err := o.Accept(); err == nil; conn, err = o.Accept() {
				go relay(conn, b.server.ClusterAddr().String())
			}
		}()
		all = append(all, b)
	}
	t.eventually("the servers have a leader", func() bool {
		for _, b := range all {
			if len(b.server.JetStreamClusterPeers()) == len(all) {
				first = b
			}
		}
		return first != nil
	})
	return first
}

// write tries again, as a sink does, while a cluster's stream cannot be reached.
func (t *test) write(address string, records []broker.Record) (err error) {
	u, err := broker.Parse(address)
	t.must(err)
	t.eventually("the stream answers", func() bool {
		client, failed := broker.Drivers[u.Scheme](t.ctx, u, new(broker.Credentials))
		t.must(failed)
		defer client.Close()
		w, failed := client.Write(t.ctx, "w")
		t.must(failed)
		err = w.Write(t.ctx, records)
		return !errors.Is(err, jetstream.ErrNoStreamResponse)
	})
	return err
}

// The stream refuses one message for its size, while another writer's come between the sink's.
func TestANATSSinkKeepsEachKeysOrderThroughARefusal(parent *testing.T) {
	parent.Parallel()
	const n, large = 1500, 1200
	t := newTest(parent)
	alone, cluster := newNATS(t), newNATSCluster(t)
	for name, b := range map[string]*natsBus{"alone": alone, "replicated": cluster, "atomic": cluster} {
		config := jetstream.StreamConfig{Name: name, Subjects: []string{name + ".*", name}, MaxMsgSize: 500, AllowAtomicPublish: name == "atomic"}
		if b == cluster {
			config.Replicas = 3
		}
		store := func(js jetstream.JetStream) error {
			_, err := js.CreateOrUpdateStream(t.ctx, config)
			return err
		}
		b.with(store)
		var records []broker.Record
		for i := range n {
			records = append(records, broker.Record{Key: fmt.Append(nil, "k", i%7/2), Value: fmt.Append(nil, i), Place: broker.Place{Number: uint64(i)}})
		}
		records[large].Value = fmt.Append(nil, large, strings.Repeat(" ", 500))
		inOrder := func() int {
			last, all := map[string]int{}, b.read(name)
			for _, r := range all {
				i, err := strconv.Atoi(strings.TrimSpace(r.value))
				t.must(err)
				next := last[r.key]
				for string(records[next].Key) != r.key {
					next++
				}
				if last[r.key] = i + 1; i != next {
					t.Fatalf("%s: key %s has message %d, want %d", name, r.key, i, next)
				}
			}
			return len(all)
		}
		var other sync.WaitGroup
		writing, stop := context.WithCancel(t.ctx)
		other.Go(func() {
			b.with(func(js jetstream.JetStream) error {
				for ; writing.Err() == nil; time.Sleep(time.Millisecond) {
					if _, err := js.Publish(t.ctx, name, nil); err != nil {
						return err
					}
				}
				return nil
			})
		})
		t.Cleanup(func() { stop(); other.Wait() })
		if err := t.write(b.url(name), records); err == nil || inOrder() >= n {
			t.Fatalf("%s: the large message gave %v", name, err)
		}
		config.MaxMsgSize = 1000
		b.with(store)
		t.must(t.write(b.url(name), records)) // the server drops the repeats
		stop()
		t.await(b, name, n) // the copy that is read may be behind
		inOrder()
	}

	// A hot key takes few round trips: only a message that is sent beside another has one of these headers.
	for name, b := range map[string]*natsBus{"alone": alone, "atomic": cluster} {
		var records []broker.Record
		for i := range 100 {
			records = append(records, broker.Record{Key: []byte("hot"), Place: broker.Place{Type: 1, Number: uint64(i)}})
		}
		t.must(t.write(b.url(name), records))
		beside := 0
		for _, r := range t.await(b, name, n+len(records))[n:] {
			if r.headers[jetstream.ExpectedLastMsgIDHeader]+r.headers["Nats-Batch-Id"] != "" {
				beside++
			}
		}
		if beside < 90 {
			t.Errorf("%s: only %d of 100 messages of one key were in flight with another", name, beside)
		}
	}
}
