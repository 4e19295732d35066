// Package doctor finds out whether a machine is fit to run a node with some settings.
// It takes no lease and writes to no store, so it is safe beside a running node.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary"
	"github.com/granary/granary/internal/cluster/trust"
	"github.com/granary/granary/internal/device/selftest"
	"github.com/granary/granary/messages"
)

// A Level says how much a finding matters.
type Level string

// Only a Failure makes a node unfit.
const (
	OK Level = "ok"
	// Note is something absent that this node was not asked to have.
	Note    Level = "note"
	Warning Level = "warning"
	Failure Level = "failure"
)

// A Finding is the result of one check. All but those that are OK have a remedy.
type Finding struct {
	// Check is settings, driver, compiler, device, certificate, store, port or peer.
	Check     string              `json:"check"`
	Subject   string              `json:"subject"`
	Level     Level               `json:"level"`
	Detail    string              `json:"detail"`
	Remedy    string              `json:"remedy,omitempty"`
	Bandwidth *selftest.Bandwidth `json:"bytes_per_second,omitempty"`
}

// A Report is all findings, in the order of the checks.
type Report struct {
	Fit      bool      `json:"fit"`
	Findings []Finding `json:"findings"`
}

// A Target is a node that may not be running.
type Target struct {
	// Config has its DataDir, Listen and Gossip set.
	Config granary.Config
	HTTP   string
	// Invalid is why start would refuse the settings, or nil.
	Invalid error
	// Timeout bounds each check.
	Timeout time.Duration
}

// networkWait bounds a check of the store or a peer, if Timeout is longer.
const networkWait = 5 * time.Second

type checker struct {
	Target
	findings []Finding
	identity *trust.Identity
	// What the store holds.
	cluster string
	nodes   []*messages.Node
}

// Examine runs every check, whatever the earlier ones found.
func Examine(ctx context.Context, p Target) Report {
	e := &checker{Target: p}
	if p.Invalid != nil {
		e.add("settings", "start", Failure, p.Invalid.Error(), "mend that flag, GRANARY_ variable or key of the config file")
	} else {
		e.add("settings", "start", OK, "valid", "")
	}
	e.devices(ctx)
	trusted := e.certificates(ctx)
	e.store(ctx)
	e.ports(ctx)
	if trusted {
		e.peers(ctx)
	}
	return Report{Fit: !slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Level == Failure }), Findings: e.findings}
}

func (e *checker) add(check, subject string, level Level, detail, remedy string) {
	e.findings = append(e.findings, Finding{Check: check, Subject: subject, Level: level, Detail: detail, Remedy: remedy})
}

func (e *checker) patience() time.Duration { return min(e.Timeout, networkWait) }

// within abandons a check that is overdue, since a driver or a disk that hangs heeds
// no context. So a check shares nothing with its caller but its result.
func within[T any](ctx context.Context, limit time.Duration, check func(context.Context) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan result, 1)
	go func() {
		value, err := check(ctx)
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		if ctx.Err() == nil {
			return r.value, r.err
		}
	case <-ctx.Done():
	}
	var none T
	return none, fmt.Errorf("no answer in %v: %w", limit, ctx.Err())
}
