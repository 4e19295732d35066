package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/granary/granary/actors"
)

const (
	// A ring's log is late once it has waited lateLog for the store.
	lateLog = 5 * time.Second
	// A watermark is stuck once it has stood for stuckWatermark while messages wait, as for the alert.
	stuckWatermark = 15 * time.Minute
)

// problems are those that a node can tell by itself.
func (n *Node) problems() (all []Problem) {
	own := func(p Problem) {
		p.key = cmp.Or(p.key, p.Headline)
		all = append(all, p)
	}
	shared := func(p Problem) {
		p.Nodes = []string{n.Name}
		own(p)
	}
	switch p := (Problem{Level: Failure, Headline: fmt.Sprint(n.Name, " is ", n.State), Error: n.Reason}); n.State {
	case Unreachable:
		p.Since, p.Detail = n.Heard, fmt.Sprintf("At %s, %s. Its shards move once its lease has run out.", n.Address, cmp.Or(n.Cause, "it does not answer"))
		p.Remedy = "It may just have died. If it runs, check the network, and that `--advertise` gives an address that the others can reach."
		own(p)
	case Paused:
		p.Detail, p.Remedy = "It serves nothing without a running lease and a valid certificate.", "Run `granary doctor` on its host. It goes on by itself once it reaches the store and every node."
		if n.StoreError != "" {
			p.key = storeKey
		}
		own(p)
	case Draining, Drained:
		p.Level, p.Error, p.Detail, p.Remedy = Caution, "", "It was asked to leave, and takes no shards.", "Stop it once it is drained."
		own(p)
	}
	for _, d := range n.Devices {
		device := fmt.Sprintf("Device %s of %s ", d.ID, n.Name)
		switch {
		case d.State == actors.Lost:
			own(Problem{
				Level: Failure, Headline: device + "is lost", Detail: "It runs nothing more, and its shards go to other devices.", Error: d.Reason,
				Remedy: "Restart the node. If that recurs, suspect a raw kernel or the card: check its heat and ECC errors.",
			})
		case d.State == actors.Closed:
		case d.Reason != "":
			own(Problem{
				Level: Caution, Headline: device + "is unreliable", Detail: "It has failed several times lately, and gets no new shards.", Error: d.Reason,
				Remedy: "It clears by itself once it passes a self-test. Check its heat and ECC errors.",
			})
		case d.State == actors.Suspect || d.State == actors.Restarting:
			own(Problem{Level: Caution, Headline: device + "is restarting", Detail: "Its driver failed, and its buffers are gone.", Remedy: "Nothing, if it ends soon."})
		case d.SensorError != "":
			own(Problem{Level: Caution, Headline: device + "gives no readings", Error: d.SensorError, Remedy: "Check the card and its driver."})
		case d.Note != "":
			own(Problem{Level: Caution, Headline: device + "is not at its best", Detail: sentence(d.Note), Remedy: "Run `granary doctor` on its host."})
		}
	}
	for _, w := range n.Warnings {
		if w.Kind != StreamFails { // Streams says so sooner, and by topic
			shared(Problem{Level: Caution, Headline: capital(w.Headline()) + ": " + w.Subject, Detail: sentence(w.Detail), Remedy: sentence(w.Remedy)})
		}
	}
	for _, s := range n.Streams {
		if what := map[bool]string{true: "read", false: "write to"}[s.Output == ""]; s.Error != "" {
			shared(Problem{
				Level: Failure, Headline: fmt.Sprintf("Ring %s cannot %s %s", s.Ring, what, s.URL), Ring: s.Ring, Error: s.Error, Detail: "It goes on trying.",
				Remedy: "Mend what the error names, or start the ring with other sources and sinks.",
			})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.RingErrors)) {
		shared(Problem{
			Level: Failure, Headline: "Shards of ring " + name + " cannot be loaded", Ring: name, Error: n.RingErrors[name], Detail: "Messages to them wait.",
			Remedy: "Mend what the error names. If a record is damaged, restore the store from a backup.",
		})
	}
	for _, r := range n.Rings {
		if r.Waiting != "" {
			shared(Problem{Level: Caution, Headline: "Ring " + r.Name + " is held", Ring: r.Name, Detail: sentence(r.Waiting), Remedy: "It takes messages again once that is over."})
		}
		if r.CheckpointAgeSeconds > lateLog.Seconds() {
			shared(Problem{
				Level: Failure, Headline: "Ring " + r.Name + " waits for the store", Ring: r.Name, Remedy: "Check the store's load and free space, and the node's log.",
				Detail: fmt.Sprintf("Its log has been unsaved for %.0f s, and its replies wait meanwhile.", r.CheckpointAgeSeconds),
			})
		}
		if r.WaitingMessages > 0 {
			shared(Problem{
				Level: Caution, Headline: "The watermark of ring " + r.Name + " is stuck", Ring: r.Name, Detail: fmt.Sprintf("It holds back %s.", counted(int(r.WaitingMessages), "message")),
				Remedy: "Find the producer or the partition that is behind, and run it or make it idle.", key: fmt.Sprint("watermark ", r.Name, " ", r.Watermark.UnixNano()), lasted: stuckWatermark,
			})
		}
	}
	for _, w := range n.Work {
		if w.Sort == LocalRing && w.Failing > 0 {
			shared(Problem{Level: Caution, Headline: "Messages to a local ring of " + w.Name + " are faulting", Remedy: "Its program has the faults, from the ring's calls and NextFault."})
		}
	}
	return all
}

// sentence makes one of a phrase in English.
func sentence(phrase string) string { return capital(phrase) + "." }

func capital(phrase string) string {
	if phrase == "" || phrase[0] < 'a' || phrase[0] > 'z' {
		return phrase
	}
	return strings.ToUpper(phrase[:1]) + phrase[1:]
}
