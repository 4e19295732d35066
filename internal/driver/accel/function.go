package accel

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/messages"
)

const (
	// maxLogBytes bounds what is kept of a compiler's log.
	maxLogBytes = 64 << 10
	// maxOverlong bounds the sources that a driver knows to exceed CompileLimits.
	maxOverlong = 512
)

// A function is a loaded Function, with what was said and found about it.
type function struct {
	Function
	fit Occupancy
	log string
}

// function loads a source, from the cache if it can. An entry is the log, a
// zero byte and the image.
func (d *driver) function(ctx context.Context, s Source) (*function, error) {
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %#v", d.limits.Compiler, s)))
	if entry, ok := d.cache.Get(key); ok {
		// A sound entry that the driver turns down is built again, like a damaged one.
		if f, err := d.loadEntry(s, entry); err == nil || errors.Is(err, gpu.ErrDeviceLost) {
			return f, err
		}
	}
	if err, ok := d.overlong.Get(key); ok {
		return nil, err
	}
	entry, err := d.compile(ctx, s)
	if errors.Is(err, messages.ErrTooLarge) {
		d.overlong.Add(key, err)
	}
	if err != nil {
		return nil, err
	}
	d.cache.Put(key, entry)
	return d.loadEntry(s, entry)
}

// compile stops the compiler when ctx ends, or at Halt.
func (d *driver) compile(ctx context.Context, s Source) ([]byte, error) {
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.life, cancel)()
	image, log, err := d.context.Compile(limited, s)
	if ended := d.ended(ctx); err != nil && ended != nil {
		return nil, fmt.Errorf("waiting for the compiler: %w", ended)
	}
	return append(append([]byte(log), 0), image...), err
}

func tidy(log string) string {
	return strings.TrimSpace(strings.ReplaceAll(log[:min(len(log), maxLogBytes)], "\x00", ""))
}

func (d *driver) loadEntry(s Source, entry []byte) (*function, error) {
	log, image, _ := bytes.Cut(entry, zero)
	f := &function{log: string(log)}
	err := d.parked(func() (err error) {
		if f.Function, err = d.context.Load(s, image); err == nil {
			f.fit = f.Occupancy()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (d *driver) unload(f *function) error {
	if f == nil {
		return nil
	}
	return d.parked(f.Close)
}
