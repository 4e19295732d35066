package jobs

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/kernels"
)

// A preparedLaunch is a launch that can be tried several times, even at once.
type preparedLaunch struct {
	call    *launch.Call
	written []bool
	// private are the stretches of the caller's memory that the kernel may write,
	// of which each attempt gets a copy.
	private []pool.Span
	shares  []share
}

// A share says that an argument lies in one of the job's shared slices.
type share struct{ arg, slice, offset int }

// An attemptArgs is the arguments of one attempt.
type attemptArgs []pool.Region

func prepare(m kernels.Message, shared [][]byte) (*preparedLaunch, error) {
	if m == nil {
		return nil, fmt.Errorf("%w: it is nil", kernels.ErrMessage)
	}
	sealed := new(launch.Sealed)
	m.BindLaunch((*kernels.Launch)(sealed))
	p := &preparedLaunch{call: sealed.Call()}
	err := p.call.Err
	if err == nil {
		p.written, err = program.Written(p.call.Kernel)
	}
	if err == nil {
		err = p.sort(shared)
	}
	if err != nil && p.call.Name != "" {
		err = fmt.Errorf("kernel %s: %w", p.call.Name, err)
	}
	return p, err
}

// sort finds the arguments that are shared, and those that attempts must not share.
func (p *preparedLaunch) sort(shared [][]byte) error {
	args := p.call.Args
	if len(args) != len(p.written) {
		return fmt.Errorf("%w: %d arguments for %d parameters", kernels.ErrMessage, len(args), len(p.written))
	}
	for i := range args {
		if args[i].Block != nil {
			return fmt.Errorf("%w: argument %d is a buffer on one device, and a chunk may run on any: use memory.Host, and jobs.Share for data that all chunks read", kernels.ErrMessage, i+1)
		}
		for j, s := range shared {
			whole := pool.HostRegion(s)
			if !args[i].Overlaps(&whole) {
				continue
			}
			if p.written[i] {
				return fmt.Errorf("%w: it may write argument %d, which the job shares: give each chunk a slice of its own", kernels.ErrMessage, i+1)
			}
			if offset := int(address(args[i].Host) - address(s)); offset >= 0 && offset+args[i].Bytes <= len(s) {
				p.shares = append(p.shares, share{i, j, offset})
				break
			}
		}
	}
	p.private = slices.DeleteFunc(pool.Spans(args), func(s pool.Span) bool {
		return !slices.ContainsFunc(s.Parts, func(part pool.Part) bool { return p.written[part.Index] })
	})
	return nil
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func (p *preparedLaunch) several() bool {
	_, script := p.call.Kernel.(*launch.Script)
	return script
}

// identity is the same for launches that the same devices can run. A script is
// made anew for each message, so it goes by its name.
func (p *preparedLaunch) identity() any {
	if p.several() {
		return p.call.Name
	}
	return p.call.Kernel
}

// attemptArgs copies what the kernel may write. The copies overlap and are aligned as the originals.
func (p *preparedLaunch) attemptArgs() attemptArgs {
	d := slices.Clone(p.call.Args)
	for _, span := range p.private {
		first := span.Parts[0]
		memory := code.Aligned(span.Bytes + 8)[(int(address(d[first.Index].Host))-first.Offset)&7:]
		for _, part := range span.Parts {
			arg := &d[part.Index]
			arg.Host = memory[part.Offset:][:copy(memory[part.Offset:], arg.Host)]
		}
	}
	return d
}

// commit gives the caller what an attempt wrote.
func (p *preparedLaunch) commit(d attemptArgs) {
	for i, written := range p.written {
		if written {
			copy(p.call.Args[i].Host, d[i].Host)
		}
	}
}

// A message is a prepared launch on other arguments.
type message struct {
	call *launch.Call
	args []pool.Region
}

// BindLaunch makes message a kernels.Message.
func (m message) BindLaunch(l *kernels.Launch) {
	c := (*launch.Sealed)(l).Call()
	c.Kernel, c.Name, c.Size, c.Lanes = m.call.Kernel, m.call.Name, m.call.Size, m.call.Lanes
	c.Group, c.SharedBytes, c.Args = m.call.Group, m.call.SharedBytes, append(c.Args, m.args...)
}
