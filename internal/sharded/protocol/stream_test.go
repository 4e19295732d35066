package protocol

import (
	"testing"
	"time"

	"github.com/granary/granary/internal/sharded/schema"
)

// A listener has one shard, whose limit is ten publications, and a clock.
type listener struct {
	*testing.T
	*Ledger
	now int64
}

func newListener(t *testing.T) *listener { return &listener{t, NewLedger([]uint32{1}, 0), 1} }

// publish reports whether the shard is then full.
func (l *listener) publish(n int) bool {
	o := new(schema.Outcome)
	for range n {
		o.Publications = append(o.Publications, &schema.Stream{Output: output, Blocks: []*schema.Block{{Count: 1, Bytes: make([]byte, shortBlock)}}})
	}
	l.Begin(l.now, nil).End(o)
	return l.wait(0)
}

func (l *listener) wait(d time.Duration) bool {
	l.now += schema.Ticks(d)
	return l.Trim(l.now, func(*schema.Output) (int, bool) { return 10 * shortBlock, true }) != ""
}

// listen has a reader, whose name starts with its sort, finish with so many, and returns its place.
func (l *listener) listen(name string, finished uint64, leave bool) uint64 {
	r := &schema.ListenRequest{Output: output, Reader: name, Join: true, Leave: leave}
	if name[0] == NamedProducer {
		r.Incarnation = 1
	}
	if finished > 0 {
		r.Places = []*schema.Place{{Next: finished}}
	}
	return must(l.Listen(r, l.now)).Places[0].Next
}

func (l *listener) starts(name string, want uint64) {
	if l.Helper(); l.listen(name, 0, false) != want {
		l.Fatalf("%s starts at %d, not %d", name, l.listen(name, 0, false), want)
	}
}

func TestASubscriberStartsAfterWhatWasHeardThoughAConsumerIsBehind(t *testing.T) {
	l := newListener(t)
	l.starts("nightly", 0)
	l.starts("p1", 0)
	l.publish(5)
	l.listen("p1", 5, true)
	l.starts("p2", 5)
	l.starts("nightly", 0)
}

func TestADeadSubscribersSuccessorStartsWhereItStopped(t *testing.T) {
	for _, gap := range []time.Duration{time.Second, time.Minute} {
		l := newListener(t)
		l.starts("nightly", 0)
		l.publish(8)
		l.listen("p1", 2, false)
		l.listen("nightly", 8, false)
		l.wait(gap)
		l.starts("p2", 2)
		l.listen("p2", 8, true)
		l.starts("p3", 8)
		l.listen("p3", 0, true)
		l.wait(time.Minute)
		l.starts("p4", 8)
	}
}

func TestAFullStreamWaitsForASubscriberOnlyWhileItCouldBeHeard(t *testing.T) {
	l := newListener(t)
	l.starts("p1", 0)
	if !l.publish(12) || !l.wait(Patience) {
		t.Fatal("it does not wait")
	}
	if l.Excuse(); !l.wait(time.Minute) {
		t.Fatal("it blames the subscriber for its own silence")
	}
	if full := l.wait(2 * Patience); full || l.Pull(&schema.PullRequest{Output: output}, 1).First != 2 {
		t.Error("it waits for a subscriber that is silent, or hides what it dropped")
	}
}

func TestReshardingsDoNotPileUpPublications(t *testing.T) {
	l, shardings := newListener(t), []uint32{1}
	for range 5 {
		l.publish(10)
		shardings = append(shardings, 1)
		l.Ledger = Inherit([]*Ledger{l.Ledger}, shardings, nil, nil)[0]
	}
	l.publish(10)
	if kept, dropped := l.Publications(0); kept != 20 || dropped != 40 {
		t.Errorf("%d are kept and %d dropped", kept, dropped)
	}
}
