package gradient

import (
	"fmt"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/derive"
	"github.com/granary/granary/internal/launch"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/internal/launch/script"
	"github.com/granary/granary/kernels"
)

// A Message launches a kernel, and finds its derivative too.
type Message struct {
	Launch kernels.Message
	// Mode is Forward or Reverse.
	Mode derive.Mode
	// Seeds are the weights or the directions, and Results take the derivatives.
	Seeds, Results []Shadow
}

// A Shadow is a slice with the shape of a kernel's parameter. For one that is not a slice it has one element.
type Shadow struct {
	Param  int
	Name   string
	Region pool.Region
}

// ByEveryFloat returns the message that finds the gradient of a launch whose arguments are in the host's
// memory, and the memory that takes it. That is nil for an argument with no floats, as weights may be for any.
func ByEveryFloat(m kernels.Message, params []compiler.Param, args, weights [][]byte) (_ Message, gradients [][]byte) {
	message, gradients := Message{Launch: m, Mode: derive.Reverse}, make([][]byte, len(params))
	for i, p := range params {
		shadow := func(name string, memory []byte) Shadow {
			return Shadow{Param: i, Name: name + p.Name, Region: pool.Region{Host: memory, Bytes: len(memory), Len: len(memory) / p.Size}}
		}
		if compiler.Grain(p.Type) == 0 || len(args[i]) == 0 {
			continue
		}
		gradients[i] = pool.Bytes(make([]uint64, len(args[i])/8+2))[:len(args[i])]
		if message.Results = append(message.Results, shadow("the gradient of ", gradients[i])); weights[i] != nil {
			message.Seeds = append(message.Seeds, shadow("the weights of ", weights[i]))
		}
	}
	return message, gradients
}

func bind(m kernels.Message) *launch.Call {
	var sealed launch.Sealed
	if m != nil {
		m.BindLaunch((*kernels.Launch)(&sealed))
	}
	call := sealed.Call()
	if call.Kernel == nil {
		call.Fail(fmt.Errorf("%w: a %T names no kernel; use a message that kernelgen wrote", kernels.ErrMessage, m))
	}
	return call
}

// differentiable returns the kernel of a call that is no script.
func differentiable(call *launch.Call) (*compiler.Kernel, error) {
	k, err := program.Differentiable(call.Kernel)
	if err != nil {
		return nil, err
	}
	return k, checkOverlap(k, call.Args)
}

// BindLaunch makes Message a kernels.Message.
func (m Message) BindLaunch(l *kernels.Launch) {
	call := bind(m.Launch)
	s := script.Begin(l, "the derivative of "+call.Name)
	var k *compiler.Kernel
	err := call.Err
	if err == nil {
		k, err = differentiable(call)
	}
	if err != nil {
		(*launch.Sealed)(l).Call().Fail(err)
		return
	}
	var declared declarations
	args := make([]int, len(k.Params))
	for i, p := range k.Params {
		if p.Slice {
			args[i] = declared.add(launch.ScriptParam{Name: p.Name, Read: true, Written: p.Written}, call.Args[i])
		}
	}
	declare := func(shadows []Shadow, written bool) (indexes []int) {
		for _, shadow := range shadows {
			if p, n := k.Params[shadow.Param], shadow.Region.Len; p.Slice && n != call.Args[shadow.Param].Len {
				s.Refuse("%s has %d elements and %s has %d; give them one length", shadow.Name, n, p.Name, call.Args[shadow.Param].Len)
			} else if !p.Slice && n != 1 {
				s.Refuse("%s has %d elements; give it one, since %s is not a slice", shadow.Name, n, p.Name)
			}
			indexes = append(indexes, declared.addApart(s, launch.ScriptParam{Name: shadow.Name, Read: !written, Written: written}, shadow.Region))
		}
		return indexes
	}
	seeds, results := declare(m.Seeds, false), declare(m.Results, true)
	declared.commit(s)
	s.Body(func(r *script.Run) error {
		d := newDerivation(k, m.Mode, call.Size, call.Args)
		for i, p := range k.Params {
			if p.Slice {
				d.args[i] = r.Arg(args[i])
			}
		}
		for i, seed := range m.Seeds {
			d.seeds[seed.Param] = new(r.Arg(seeds[i]))
		}
		for i, result := range m.Results {
			d.results[result.Param] = new(r.Arg(results[i]))
		}
		d.run(r)
		return nil
	})
}

// declarations are the slices of a script, each once.
type declarations struct {
	params  []launch.ScriptParam
	regions []pool.Region
}

func (d *declarations) add(p launch.ScriptParam, region pool.Region) int {
	for i, other := range d.regions {
		if other.Overlaps(&region) && other.Is(&region) && other.Len == region.Len {
			d.params[i].Read, d.params[i].Written = d.params[i].Read || p.Read, d.params[i].Written || p.Written
			return i
		}
	}
	d.params, d.regions = append(d.params, p), append(d.regions, region)
	return len(d.params) - 1
}

// addApart is add for a seed or a result, which may share memory only with what is only read, and only if it is too.
func (d *declarations) addApart(s script.Script, p launch.ScriptParam, region pool.Region) int {
	for i, other := range d.params {
		if (p.Written || other.Written) && region.Overlaps(&d.regions[i]) {
			s.Refuse("%s and %s share memory; give each its own", other.Name, p.Name)
		}
	}
	return d.add(p, region)
}

func (d *declarations) commit(s script.Script) {
	for i, p := range d.params {
		s.Declare(p, d.regions[i])
	}
}
