//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/granary/granary/grains/streams"
	_ "github.com/granary/granary/grains/streams/nats"
	"github.com/granary/granary/internal/testing/bank"
)

// runStream has the cluster count orders from one NATS subject into another, until stop. Each account's
// counts must come out once and in order. The times from publication to result go to took.
func (g *grid) runStream(took *timings) (stop func()) {
	const every = 10 * time.Millisecond
	ctx := g.t.Context()
	broker, err := server.NewServer(&server.Options{Host: g.subnet + "1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: g.t.TempDir(), NoSigs: true})
	g.check(err)
	if broker.Start(); !broker.ReadyForConnections(patience) {
		g.t.Fatal("the NATS server does not start")
	}
	g.t.Cleanup(broker.Shutdown)
	conn, err := nats.Connect(broker.ClientURL())
	g.check(err)
	g.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	g.check(err)
	g.check(g.openBranch(&branch{name: "streamed", shards: 8}).Close(ctx))
	g.check(streams.Start(ctx, g.client, "streamed", streams.Config{
		Sources: []streams.Source{{URL: broker.ClientURL() + "/orders.*"}},
		Sinks:   []streams.Sink{{URL: broker.ClientURL() + "/counts.*", Output: streams.Replies}},
	}))

	var counts jetstream.Consumer
	g.await("the sink has a stream", func(ctx context.Context) error {
		name, err := js.StreamNameBySubject(ctx, "counts.*")
		if err == nil {
			counts, err = js.OrderedConsumer(ctx, name, jetstream.OrderedConsumerConfig{})
		}
		return err
	})
	var published [bank.Accounts]chan time.Time
	for key := range published {
		published[key] = make(chan time.Time, 1<<12)
	}
	var sent, heard atomic.Int64
	var last [bank.Accounts]int
	reading, err := counts.Consume(func(m jetstream.Msg) {
		key, _ := strconv.Atoi(m.Headers().Get("Key"))
		if last[key]++; string(m.Data()) != strconv.Itoa(last[key]) {
			g.t.Errorf("account %d counts %s in place of %d", key, m.Data(), last[key])
		} else {
			took.add(time.Since(<-published[key]))
		}
		heard.Add(1)
	})
	g.check(err)
	g.t.Cleanup(reading.Stop)

	sending, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ; sending.Err() == nil; time.Sleep(every) {
			key := sent.Load() % bank.Accounts
			published[key] <- time.Now()
			if _, err := js.Publish(context.WithoutCancel(ctx), fmt.Sprint("orders.", key), []byte(`{"Amount":0,"Hops":0,"From":0,"Number":0}`)); err != nil {
				g.t.Error(err)
				return
			}
			sent.Add(1)
		}
	}()
	g.t.Cleanup(func() { <-ended })
	return func() {
		cancel()
		<-ended
		g.await("the stream is through", func(context.Context) error {
			if heard.Load() != sent.Load() {
				return fmt.Errorf("%d results for %d orders", heard.Load(), sent.Load())
			}
			return nil
		})
		g.t.Logf("judged %d records", sent.Load())
	}
}
