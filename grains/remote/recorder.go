package remote

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

// A recorder is a script.Device that writes down one device's share of a step, and runs nothing.
type recorder struct {
	*sequence
	share *share
	rank  int
	bytes int // of the instructions
	// owned is the memory that lasts as long as the step, and spare the part of it that later instructions may use.
	owned, spare []pool.Region
	// used has each block that an instruction names.
	used map[*pool.Block]bool
}

var errComesBack = fmt.Errorf("%w: it brings data back to this process, and nothing comes back from a step; keep its results in buffers, or run it between steps", kernels.ErrMessage)

func (r *recorder) add(in *wire.Instruction) error {
	const framing = 4
	if r.bytes += proto.Size(in) + framing; r.bytes > wire.MaxStepBytes {
		return fmt.Errorf("%w: a device's launches in a step, with their host slices, take more than %d bytes; put the slices in buffers, or split the step", messages.ErrTooLarge, wire.MaxStepBytes)
	}
	r.share.instructions = append(r.share.instructions, in)
	return nil
}

func (r *recorder) Launch(m kernels.Message) error { return r.expand(m, r, r.single) }

func (r *recorder) single(c *code.Code, call *launch.Call, places []place) error {
	request, _, err := r.request(c, call, places, r.keep)
	if err != nil {
		return err
	}
	written, err := program.Written(call.Kernel)
	if err != nil {
		return err
	}
	for i, arg := range call.Args {
		if i < len(written) && written[i] && arg.Block == nil && arg.Len > 0 {
			return errComesBack
		}
		if arg.Block != nil {
			r.used[arg.Block] = true
		}
	}
	if !slices.Contains(r.share.kernels, c) {
		r.share.kernels = append(r.share.kernels, c)
	}
	return r.add(&wire.Instruction{Launch: request})
}

func (r *recorder) stretch(region pool.Region) (*wire.Stretch, error) {
	r.used[region.Block] = true
	return r.sequence.stretch(region)
}

// keep returns memory that nothing else in the step uses.
func (r *recorder) keep(bytes int) (pool.Region, error) {
	region, err := r.sequence.Alloc(bytes)
	if err == nil {
		r.owned, r.used[region.Block] = append(r.owned, region), true
	}
	return region, err
}

func (r *recorder) Alloc(bytes int) (pool.Region, error) {
	i := slices.IndexFunc(r.spare, func(s pool.Region) bool { return bytes <= s.Bytes && s.Bytes <= 2*bytes })
	if i < 0 {
		return r.keep(bytes)
	}
	region := r.spare[i].Part(0, bytes, 1)
	r.spare = slices.Delete(r.spare, i, i+1)
	return region, nil
}

func (r *recorder) Free(region pool.Region) {
	r.spare = append(r.spare, r.owned[slices.IndexFunc(r.owned, func(o pool.Region) bool { return o.Block == region.Block })])
}

func (r *recorder) Copy(dst, src pool.Region) error {
	if dst.Block == nil {
		return errComesBack
	}
	if src.Block == nil {
		constant, err := r.keep(src.Bytes)
		if err == nil {
			err = r.sequence.Copy(constant, src)
		}
		if err != nil {
			return err
		}
		src = constant
	}
	to, err := r.stretch(dst)
	if err != nil {
		return err
	}
	from, err := r.stretch(src)
	if err != nil {
		return err
	}
	return r.add(&wire.Instruction{Copy: &wire.CopyRequest{To: to, From: from}})
}

func (r *recorder) Fill(dst pool.Region, pattern []byte) error {
	if dst.Block == nil {
		return errComesBack
	}
	at, err := r.stretch(dst)
	if err != nil {
		return err
	}
	return r.add(&wire.Instruction{Fill: &wire.FillRequest{Stretch: at, Pattern: slices.Clone(pattern)}})
}
