package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/base/wait"
	"github.com/granary/granary/memory"
)

const (
	// maxSetbacks bounds the failures in a row that lose no device and get no further than before.
	// The pause after each grows by setbackPause, so that together they outlast a lease.
	maxSetbacks, setbackPause = 5, 500 * time.Millisecond
	// Unless told, a Loop saves about every savePeriod, and spends at most one part in saveShare on that.
	savePeriod, saveShare = time.Second, 10
	// closeLimit bounds the wait for the nodes to free an attempt's memory.
	closeLimit = time.Second
)

// A Loop repeats a step, and saves its state now and then. When a node dies or a device fails,
// it goes on from the last save on the devices that are left. The results have the same bits
// if the step's do not depend on how its arrays are split.
type Loop struct {
	// Steps is how many times the step runs.
	Steps int
	// SaveEvery is the number of steps between saves. With 0 they are about a second apart,
	// or more if they would take over a tenth of the time.
	SaveEvery int
	// Setup makes the arrays as they are before the first step, on the devices that it is
	// given. It is called again after each failure. The loop frees all that is on those devices.
	Setup func(ctx context.Context, devices []*Device) (Body, error)
	// OnProgress, unless nil, is called on Run's goroutine as steps are done.
	OnProgress func(Progress)
}

// A Body is what a Loop does on one set of devices.
type Body struct {
	Step []Op
	// State is each array that carries something from one step to the next.
	State []State
	// Finish, unless nil, reads the results. It is called again if a node dies under it.
	Finish func(context.Context) error
}

// Progress is how far a Loop is.
type Progress struct {
	// Done steps have run, of which the last save covers Saved. A failure sets Done back.
	Done, Saved int
	// Repeated counts the steps that failures have undone.
	Repeated int
	// Devices are those of Run's that are at work.
	Devices []*Device
}

// A course is one Run of a Loop.
type course struct {
	Loop
	Progress
	saved *Saved
}

// Run runs the loop on some devices, which also keep its saves. If both copies of a save are
// lost it starts again from the first step. It fails when no device is left.
func (l Loop) Run(ctx context.Context, devices []*Device) (err error) {
	if l.Steps < 0 || l.SaveEvery < 0 || l.Setup == nil || len(devices) == 0 || slices.Contains(devices, nil) {
		return fmt.Errorf("%w: a loop needs a Setup, at least one device and none that is nil, and no negative number of steps", memory.ErrRange)
	}
	c := &course{Loop: l, Progress: Progress{Devices: devices}}
	defer func() { err = errors.Join(err, c.saved.Free()) }()
	for setbacks, furthest := 0, 0; ; setbacks++ {
		before := len(c.Devices)
		err := c.attempt(ctx)
		if !lost(err) || ctx.Err() != nil || len(c.Devices) == 0 {
			return err
		}
		// A step that fails its devices each time takes the save with it, so a new save alone is no progress.
		if c.Saved > furthest || len(c.Devices) < before {
			setbacks, furthest = 0, max(furthest, c.Saved)
		}
		if setbacks == maxSetbacks {
			return fmt.Errorf("the loop failed %d times in a row after step %d: %w", setbacks+1, c.Saved, err)
		}
		c.Repeated, c.Done = c.Repeated+c.Done-c.Saved, c.Saved
		if err := wait.Sleep(ctx, time.Duration(setbacks)*setbackPause); err != nil {
			return err
		}
	}
}

// attempt borrows the devices afresh. That shows which are alive, and closing them frees all that Setup made.
func (c *course) attempt(ctx context.Context) (err error) {
	var alive, devices []*Device
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeLimit)
		defer cancel()
		for _, d := range devices {
			_ = d.Close(ctx) // the node frees it anyway
		}
	}()
	for _, d := range c.Devices {
		var twin *Device
		if twin, err = d.twin(ctx); err == nil {
			alive, devices = append(alive, d), append(devices, twin)
		} else if !lost(err) {
			return err
		}
	}
	if c.Devices = alive; len(alive) == 0 {
		return fmt.Errorf("the loop has no device left: %w", err)
	}
	body, err := c.Setup(ctx, slices.Clone(devices))
	if err == nil && c.saved != nil {
		err = c.restore(ctx, devices, body)
	}
	if err == nil {
		err = c.advance(ctx, devices, body)
	}
	if err == nil && body.Finish != nil {
		err = body.Finish(ctx)
	}
	return err
}

// restore leaves the arrays as Setup made them if the save is lost.
func (c *course) restore(ctx context.Context, devices []*Device, body Body) error {
	switch err := c.saved.Restore(ctx, body.State...); {
	case errors.Is(err, ErrSaveLost):
		gone := c.saved
		c.saved, c.Repeated, c.Done, c.Saved = nil, c.Repeated+c.Done, 0, 0
		return gone.Free()
	case err != nil:
		return err
	}
	return c.save(ctx, devices, body) // some parts have only one copy now
}

// twin borrows the same device again, if that still works.
func (d *Device) twin(ctx context.Context) (*Device, error) {
	if err := d.Err(); err != nil {
		return nil, err
	}
	twin, err := open(ctx, d.channel, d.info.ID)
	if err != nil {
		return nil, err
	}
	if _, err := memory.From(ctx, twin, []byte{0}); err != nil {
		_ = twin.Close(ctx) // the node frees it anyway
		return nil, err
	}
	return twin, nil
}

func lost(err error) bool { return errors.Is(err, gpu.ErrDeviceLost) || errors.Is(err, gpu.ErrFailed) }

func (c *course) advance(ctx context.Context, devices []*Device, body Body) error {
	if len(body.State) == 0 {
		return fmt.Errorf("%w: the loop has no State, so it could not go on after a failure; list the arrays that its steps change", memory.ErrRange)
	}
	step, err := NewStep(ctx, body.Step...) // its memory goes with the devices
	for stride := max(1, c.SaveEvery); err == nil && c.Done < c.Steps; {
		first, times, start := c.Done, min(stride, c.Steps-c.Done), time.Now()
		if err = step.run(ctx, times, func(steps int) { c.report(first + steps) }); err != nil {
			return fmt.Errorf("after step %d: %w", first, err)
		}
		ran := time.Since(start)
		if c.Done = first + times; c.Done < c.Steps {
			err = c.save(ctx, devices, body)
		}
		if c.SaveEvery == 0 {
			period := max(savePeriod, saveShare*(time.Since(start)-ran))
			stride = max(1, int(float64(times)*min(8, float64(period)/float64(ran))))
		}
	}
	return err
}

func (c *course) report(done int) {
	if c.Done = done; c.OnProgress != nil {
		c.OnProgress(c.Progress)
	}
}

// save drops the last save only once the new one is whole.
func (c *course) save(ctx context.Context, devices []*Device, body Body) error {
	saved, err := save(ctx, devices, c.Devices, body.State)
	if err != nil {
		return err
	}
	saved, c.saved, c.Saved = c.saved, saved, c.Done
	return saved.Free()
}
