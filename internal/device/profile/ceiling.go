package profile

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/interp"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/launch/pool"
	"github.com/granary/granary/internal/launch/program"
	"github.com/granary/granary/kernels"
)

// ceiling times a kernel that does nothing but stream through as many bytes,
// with the same mix of reading and writing. A single figure for the device
// would not do: a cache is many times faster than main memory, and writes cost
// more than reads. The same kernel over one work-item gives the cost of a launch.
func ceiling(ctx context.Context, device Device, like interp.Traffic) (bytesPerSecond float64, empty time.Duration, err error) {
	k, err := streamKernel(like)
	if err != nil {
		return 0, 0, err
	}
	held, moved := 0, 0 // by one work-item
	for _, p := range k.Params {
		held, moved = held+p.Size, moved+p.Size
		if p.Read && p.Written {
			moved += p.Size
		}
	}
	workingSet := int(like.OnlyRead + like.OnlyWritten + like.Updated)
	items := max(1, workingSet/held)
	launch := program.Raw{Kernel: k}
	for _, p := range k.Params {
		launch.Args = append(launch.Args, pool.Bytes(make([]uint32, items))[:items*p.Size])
	}
	median := func(items int, e effort) (time.Duration, error) {
		var s sample
		launch.Over = kernels.Range(items)
		if err := newRig(device, launch).measure(ctx, &s, 0, e); err != nil {
			return 0, fmt.Errorf("measuring the device's bandwidth: %w", err)
		}
		return s.percentile(50), nil
	}
	took, err := median(items, effort{5, 2000, time.Second / 5})
	if err != nil {
		return 0, 0, err
	}
	if workingSet > 0 {
		bytesPerSecond = float64(items*moved) / took.Seconds()
	}
	for i, p := range k.Params {
		launch.Args[i] = launch.Args[i][:p.Size]
	}
	empty, err = median(1, effort{least: 200})
	return bytesPerSecond, empty, err
}

// streamKernel has up to about four slices of words, shared out as the traffic is.
func streamKernel(like interp.Traffic) (*compiler.Kernel, error) {
	total := float64(max(1, like.OnlyRead+like.OnlyWritten+like.Updated))
	streams := func(bytes int64) int { return int(math.Round(4 * float64(bytes) / total)) }
	read, updated, written := streams(like.OnlyRead), streams(like.Updated), streams(like.OnlyWritten)
	for (read|updated|written)%2 == 0 && updated+written > 0 { // fewer streams are faster
		read, updated, written = read/2, updated/2, written/2
	}
	var params, body strings.Builder
	add := func(prefix string, n int, elem, statement string) {
		for i := range n {
			name := fmt.Sprint(prefix, i)
			fmt.Fprintf(&params, ", %s []%s", name, elem)
			fmt.Fprintf(&body, "\t"+statement+"\n", name)
		}
	}
	add("r", read, "uint32", "v += %s[i]")
	add("u", updated, "uint32", "%s[i] += v")
	add("w", written, "uint32", "%s[i] = v")
	if updated+written == 0 { // or the reads would be dropped
		add("w", 1, "uint8", "%s[i] = uint8(v >> 8)")
	}
	text := fmt.Sprintf("package stream\nimport %q\n//granary:kernel\nfunc stream(t kernels.Thread%s) {\n\ti, v := t.X(), uint32(0x1234)\n%s}\n",
		source.KernelsPath, params.String(), body.String())
	root := source.Package{Path: "stream", Files: []source.File{{Name: "stream.go", Text: text}}}
	bundle, err := source.Open(root, source.Library).Bundle("stream")
	if err != nil {
		return nil, err
	}
	return compiler.Compile(bundle)
}
