package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	ringhost "github.com/granary/granary/internal/sharded/host"
)

// The levels of a Problem.
const (
	// Failure means that some work is not being done, or that the cluster has lost a part.
	Failure = "failure"
	Caution = "warning"
)

// A Problem is something that is wrong now. It holds no key.
type Problem struct {
	Level    string `json:"level"`
	Headline string `json:"headline"`
	Detail   string `json:"detail,omitempty"`
	// Remedy has its commands between backquotes.
	Remedy string `json:"remedy"`
	// Error is the text that a driver, a broker or the system gave.
	Error string `json:"error,omitempty"`
	// Since is on the store's clock, and absent if it is not known.
	Since time.Time `json:"since,omitzero"`
	// Nodes have it, unless the headline says which does. Detail and Error are then the first's.
	Nodes []string `json:"nodes,omitempty"`
	Ring  string   `json:"ring,omitempty"`

	// key tells it from a node's other problems, and it counts only once it has lasted.
	key    string
	lasted time.Duration
}

// A node that has been gone for freshDeath is no longer a failure, since the cluster has gone on without it.
const freshDeath = time.Hour

// storeKey is that of a node's trouble with the store.
const storeKey = "store"

// Problems lists failures before warnings, and causes before their effects.
func Problems(c Cluster) []Problem {
	all, explained := c.isolation()
	for _, d := range c.Departed {
		all = append(all, d.problem(c.Time))
	}
	index, versions := make(map[string]int), make(map[string]bool)
	for _, n := range c.Nodes {
		versions[n.Version] = true
		for _, p := range n.problems() {
			if p.Since = cmp.Or(n.Since[p.key], p.Since); explained(&n, p) || p.lasted > 0 && (p.Since.IsZero() || c.Time.Sub(p.Since) < p.lasted) {
				continue
			}
			i, found := index[p.Headline]
			if !found {
				index[p.Headline], all = len(all), append(all, p)
			} else if all[i].Since = earlier(all[i].Since, p.Since); p.Nodes != nil && !slices.Contains(all[i].Nodes, n.Name) {
				all[i].Nodes = append(all[i].Nodes, n.Name)
			}
		}
	}
	for _, o := range c.Rings {
		all = append(all, c.ringProblems(o)...)
	}
	if delete(versions, ""); len(versions) > 1 {
		all = append(all, Problem{
			Level: Caution, Headline: "The nodes run several versions", Detail: strings.Join(slices.Sorted(maps.Keys(versions)), ", ") + ".",
			Remedy: "Finish the upgrade, or roll it back.",
		})
	}
	slices.SortStableFunc(all, func(a, b Problem) int { return cmp.Compare(a.Level, b.Level) })
	return append([]Problem{}, all...)
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// isolation tells a store that is away from a reporter that is cut off. It also says which of the nodes' problems that explains.
func (c *Cluster) isolation() (found []Problem, explained func(*Node, Problem) bool) {
	var self Node
	var silent, renewing int
	var since, heard time.Time
	for _, n := range c.Nodes {
		switch since = earlier(since, n.Since[storeKey]); {
		case n.Instance == c.ReporterInstance:
			self = n
		case n.State == Unreachable:
			silent, heard = silent+1, earlier(heard, n.Heard)
		case n.StoreError == "" && n.Lease.LeftSeconds > 0:
			renewing++
		}
	}
	why, alone := cmp.Or(c.StoreError, self.StoreError), silent > 0 && silent == len(c.Nodes)-1
	own := func(n *Node, p Problem) bool { return p.key == storeKey && n.Instance == self.Instance }
	ownOrSilent := func(n *Node, p Problem) bool { return own(n, p) || n.State == Unreachable }
	const elsewhere = "Ask another node how the cluster is. "
	p := Problem{Level: Failure, Error: why, Since: self.Since[storeKey]}
	switch {
	case why != "" && alone:
		p.Headline, explained = c.Reporter+" reaches neither the store nor any other node", ownOrSilent
		p.Detail = "It is probably the one that is cut off, and the others may be well. They are shown as it last knew them."
		p.Remedy = elsewhere + "Then check this host's network."
	case why != "" && renewing > 0:
		p.Headline, explained = c.Reporter+" cannot use the store", own
		p.Detail = fmt.Sprintf("It serves nothing without a lease. Of the others, %d can still renew theirs. The list of nodes may be out of date.", renewing)
		p.Remedy = elsewhere + "If they fail too, it is the store. If not, run `granary doctor` on this host."
	case why != "":
		p.Headline, p.Since, explained = "The store is away", since, func(_ *Node, p Problem) bool { return p.key == storeKey || p.Ring != "" && p.Level == Failure }
		p.Detail = "It cannot be read. No node can renew its lease, so all pause, and keep what they have in memory. They are shown as last known."
		p.Remedy = "Bring the database back, or the way to it; `granary doctor` says what it finds. Do not restart the nodes: they resume by themselves."
		if c.StoreError == "" {
			p.Detail = strings.Replace(p.Detail, "It cannot be read", "It can be read, but takes no writes", 1)
			p.Remedy = "End whatever holds its lock, such as a frozen process or an open transaction, and check that its disk has room. Do not restart the nodes: they resume by themselves."
		}
	case alone && silent > 1:
		p.Headline, p.Since, explained = c.Reporter+" reaches no other node", heard, ownOrSilent
		p.Detail = "Their leases still run, so it is probably the one that is cut off. They are shown as the store knows them."
		p.Remedy = elsewhere + "Then check this host's network, firewall and certificate, with `granary doctor`."
	default:
		return nil, func(*Node, Problem) bool { return false }
	}
	return []Problem{p}, explained
}

func (d *Departure) problem(now time.Time) Problem {
	held := 0
	for _, shards := range d.Held {
		held += shards
	}
	p := Problem{
		Level: Failure, Headline: d.Name + " is dead", Since: d.Time, Error: cmp.Or(d.DeviceError, d.Last.Reason), Detail: "It had no shards.",
		Remedy: "Look at its log and its host, and start it again. What it had not saved is lost.",
	}
	switch gone := min(moved(d.Moves, ""), held); {
	case held == 0:
	case gone == 0:
		p.Detail = fmt.Sprintf("Its %s will move when next used, if a node can take them.", counted(held, "shard"))
	case gone == held:
		p.Detail = fmt.Sprintf("Its %s moved to other nodes.", counted(held, "shard"))
	default:
		p.Detail = fmt.Sprintf("It had %s: %d moved, and the rest will when they are next used.", counted(held, "shard"), gone)
	}
	switch d.State {
	case Exited:
		p.Headline, p.Detail = d.Name+" lost a device, and has stopped", "It left in good order, and other nodes take its shards."
		p.Remedy = "Start it again. If that recurs, suspect a raw kernel or the card: check its heat and ECC errors."
	case Paused:
		p.Headline, p.Remedy = d.Name+" runs, but has lost its lease", "Run `granary doctor` on its host. It joins again once it reaches the store and every node."
	default:
		if !d.Last.Time.IsZero() {
			p.Detail += fmt.Sprintf(" When last heard from, it was %s and held %s of memory.", d.Last.State, humanize.IBytes(uint64(d.Last.MemoryBytes)))
		}
		for _, w := range d.Last.Warnings {
			p.Detail += fmt.Sprintf(" It warned that %s (%s).", w.Headline(), w.Subject)
		}
	}
	if d.State != Paused && now.Sub(d.Time) > freshDeath {
		p.Level = Caution
	}
	return p
}

func (c *Cluster) ringProblems(o Outline) (all []Problem) {
	waiting := fmt.Sprintf("It has %d of %s serving, and messages to the rest wait.", o.Served, counted(o.Shards, "shard"))
	switch {
	case o.State == RingRecovering:
		all = append(all, Problem{
			Level: Failure, Headline: "Ring " + o.Name + " is recovering", Ring: o.Name, Since: o.Since,
			Detail: waiting + " Those go on elsewhere from their checkpoints and logs, once their node's lease has run out.",
			Remedy: "Nothing, if it ends soon. A ring that has no shard left is placed when it is next used.",
		})
	case o.State == RingStuck && o.Unmet != "":
		all = append(all, Problem{
			Level: Failure, Headline: "No device takes ring " + o.Name, Ring: o.Name, Since: o.Since, Detail: waiting, Error: o.Unmet,
			Remedy: "Start a node with a device that has what the ring needs, and room for it.",
		})
	case o.State == RingPaused:
		all = append(all, Problem{
			Level: Caution, Headline: "Ring " + o.Name + " is paused", Ring: o.Name, Since: o.Since, Detail: "A program has paused it, so its messages wait.",
			Remedy: "If that was not meant to last, call `Resume` on the ring.",
		})
	case o.Stopped && len(o.Topics) > 0:
		all = append(all, Problem{
			Level: Caution, Headline: "The sources and sinks of ring " + o.Name + " are stopped", Ring: o.Name, Since: o.Since, Detail: "Their records wait in the broker.",
			Remedy: "If that was not meant to last, run `granary ring start` again.",
		})
	}
	var p Problem
	for _, f := range c.Faults {
		if f.RingID != o.ID || c.Time.Sub(f.Time) > ringhost.FaultSpell {
			continue
		} else if p.Ring == "" {
			p = Problem{
				Level: Caution, Headline: "Messages to ring " + o.Name + " have faulted", Ring: o.Name,
				Detail: fmt.Sprintf("The latest was in %s: %s. The ring goes on with other messages.", f.Place(), f.Cause),
				Remedy: "Mend the handler or its input. The recent faults say which keys, and `granary ring faults` prints those that no caller was told of.",
			}
		}
		p.Since = earlier(p.Since, f.Began)
	}
	if p.Ring != "" {
		all = append(all, p)
	}
	return all
}
