package events

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

func TestLogsAgreeWhateverTheOrderAndStayBounded(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	all := []Event{{ID: "old", Kind: Ring, Time: now.Add(-MaxAge - time.Minute)}}
	for i := range 2 * MaxEach {
		all = append(all, Event{ID: fmt.Sprint(i), Kind: Moved, Time: now.Add(-time.Duration(i) * time.Second)})
	}
	for revision := range 3 {
		for late := range 2 {
			all = append(all, Event{ID: EndID(1), Kind: Died, Revision: revision, Time: now.Add(time.Duration(late-revision)*time.Minute - time.Hour)})
		}
	}
	var first []Event
	for range 5 {
		var log Log
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		log.Merge(all...)
		got, cursor := log.Since(0)
		if first == nil {
			first = got
		}
		if len(got) != MaxEach+1 || got[0].Revision != 2 || !got[0].Time.Equal(now.Add(-61*time.Minute)) || !reflect.DeepEqual(got, first) {
			t.Fatalf("%d events, from %+v", len(got), got[0])
		}
		log.Merge(all...)
		if again, _ := log.Since(cursor); len(again) > 0 {
			t.Errorf("%d events would go round the cluster again", len(again))
		}
	}
}

func TestMovesFromOneLeaseAreOneEvent(t *testing.T) {
	log := Log{Maker: "a"}
	for n := range 100 {
		log.Move(Member{Lease: 1}, true, Move{Kind: "k", To: fmt.Sprint(n % 2), Shards: 1, Numbers: []int{n}})
	}
	log.Move(Member{Lease: 2}, true, Move{Kind: "k", To: "0", Shards: 1})
	got, _ := log.Since(0)
	if len(got) != 2 || len(got[0].Moves) != 2 || got[0].Moves[1].Shards != 50 || len(got[0].Moves[1].Numbers) != maxNumbers {
		t.Errorf("got %+v", got)
	}
}

func TestTheClockIsTheStores(t *testing.T) {
	var log Log
	now := time.Now()
	log.SetClock(now.Add(time.Hour), now, now.Add(time.Millisecond))
	log.SetClock(now.Add(time.Hour), now, now.Add(time.Minute)) // a slow answer
	if skew := time.Duration(log.skew.Load()); skew != time.Hour-time.Millisecond {
		t.Errorf("the skew is %v", skew)
	}
}
