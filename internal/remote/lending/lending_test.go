package lending_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/granary/granary"
	"github.com/granary/granary/granarytest"
	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler/source"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/internal/remote/code"
	"github.com/granary/granary/internal/testing/testenv"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/memory"
	"github.com/granary/granary/messages"
)

const increment = `package p
import "github.com/granary/granary/kernels"
//granary:kernel
func K(t kernels.Thread, x []int64) { x[t.X()]++ }`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Package remote sends none of these, so they are written by hand.
func TestBadRequestsAreRefused(t *testing.T) {
	testenv.Program(t, "cc")
	c, ctx := granarytest.Start(t, 0), t.Context()
	node := c.Add(granary.Config{Devices: []string{"cpu"}})
	line := must(must(contract.RouterOf(c.Client())).Channel(ctx, node.Address()))
	stub := wire.NewDevicesClient(line)
	attach := func() string {
		stream := must(stub.Attach(ctx))
		_ = stream.Send(new(wire.AttachRequest))
		return must(stream.Recv()).Session
	}
	mine, other := attach(), attach()
	kernel := must(code.OfBundle(&source.Bundle{Entry: "K", Packages: []source.Package{{Path: "p", Files: []source.File{{Name: "p.go", Text: increment}}}}}))
	must(kernel.Install(ctx, line))
	must(stub.Manage(ctx, &wire.ManageRequest{Session: mine, Buffer: 1, Bytes: 64}))

	at := func(buffer, offset, bytes uint64) *wire.Stretch {
		return &wire.Stretch{Buffer: buffer, Offset: offset, Bytes: bytes}
	}
	failure := func(_ any, err error) error { return err }
	read := func(session string, s *wire.Stretch) error {
		return must(stub.Read(ctx, &wire.Transfer{Session: session, Stretch: s})).RecvMsg(new(wire.Chunk))
	}
	write := func(s *wire.Stretch, bytes int) error {
		stream := must(stub.Write(ctx))
		_ = stream.Send(&wire.Transfer{Session: mine, Stretch: s})
		_ = stream.SendMsg(must(wire.NewChunk(bytes, func([]byte) error { return nil })))
		return failure(stream.CloseAndRecv())
	}
	launch := func(s *wire.Stretch, length uint64, over ...int64) error {
		return failure(stub.Launch(ctx, &wire.LaunchRequest{
			Session: mine, Hash: kernel.Hash[:], Over: over, Args: []*wire.Argument{{Stretch: s, Length: length}}, Inline: make([]byte, 8),
		}))
	}
	stranger := granarytest.Start(t, 0).Add(granary.Config{Devices: []string{"go"}})
	step := func(peer string, rank uint32, swaps ...*wire.Swap) error {
		stream := must(stub.Repeat(ctx))
		_ = stream.Send(&wire.RepeatRequest{
			Session: mine, Rank: rank, Instructions: []*wire.Instruction{{Swaps: swaps}},
			Participants: []*wire.Participant{{Address: node.Address(), Session: mine}, {Address: peer, Session: other}},
		})
		return failure(stream.Recv())
	}
	link := must(wire.NewLinksClient(line).Link(ctx))
	_ = link.Send(&wire.LinkRequest{Session: mine, Run: 7})
	for name, test := range map[string]struct{ got, want error }{
		"a sound read":              {read(mine, at(1, 0, 64)), nil},
		"a sound write":             {write(at(1, 8, 8), 8), nil},
		"a sound launch":            {launch(at(1, 8, 56), 7, 7), nil},
		"a sound step":              {step(node.Address(), 0, &wire.Swap{Peer: 1}), nil},
		"a peer that is no member":  {step(stranger.Address(), 0, &wire.Swap{Peer: 1}), messages.ErrNodeLost},
		"a swap with nobody":        {step(node.Address(), 0, &wire.Swap{Peer: 2}), messages.ErrBadMessage},
		"a swap past the end":       {step(node.Address(), 0, &wire.Swap{Peer: 1, Sends: []*wire.Stretch{at(1, 1, 64)}}), memory.ErrRange},
		"a rank past the last":      {step(node.Address(), 2), messages.ErrBadMessage},
		"a link to no step":         {failure(link.Recv()), messages.ErrNodeLost},
		"another session's buffer":  {read(other, at(1, 0, 64)), memory.ErrFreed},
		"no session":                {read("", at(1, 0, 64)), messages.ErrNodeLost},
		"no stretch":                {read(mine, nil), memory.ErrFreed},
		"a read past the end":       {read(mine, at(1, 1, 64)), memory.ErrRange},
		"a read that wraps":         {read(mine, at(1, 8, math.MaxUint64-3)), memory.ErrRange},
		"a write past the end":      {write(at(1, math.MaxUint64, 8), 8), memory.ErrRange},
		"more than was announced":   {write(at(1, 0, 8), 9), memory.ErrRange},
		"less than was announced":   {write(at(1, 0, 8), 7), memory.ErrRange},
		"an uneven pattern":         {failure(stub.Fill(ctx, &wire.FillRequest{Session: mine, Stretch: at(1, 0, 8), Pattern: []byte{1, 2, 3}})), memory.ErrRange},
		"an uneven copy":            {failure(stub.Copy(ctx, &wire.CopyRequest{Session: mine, To: at(1, 0, 8), From: at(1, 0, 9)})), memory.ErrRange},
		"a negative size":           {failure(stub.Manage(ctx, &wire.ManageRequest{Session: mine, Buffer: 2, Bytes: math.MaxUint64})), memory.ErrOutOfMemory},
		"the largest size, aligned": {failure(stub.Manage(ctx, &wire.ManageRequest{Session: mine, Buffer: 2, Bytes: math.MaxInt64, Align: 4096})), memory.ErrOutOfMemory},
		"an odd alignment":          {failure(stub.Manage(ctx, &wire.ManageRequest{Session: mine, Buffer: 2, Align: 3})), memory.ErrRange},
		"a number twice":            {failure(stub.Manage(ctx, &wire.ManageRequest{Session: mine, Buffer: 1})), messages.ErrBadMessage},
		"a length past its bytes":   {launch(at(1, 0, 64), 9, 9), kernels.ErrMessage},
		"a length that wraps":       {launch(at(1, 0, 64), 8+1<<61, 9), kernels.ErrMessage},
		"a misaligned slice":        {launch(at(1, 4, 8), 1, 1), kernels.ErrMessage},
		"inline bytes not sent":     {launch(at(0, 0, 16), 2, 2), memory.ErrRange},
		"no range":                  {launch(at(1, 0, 64), 8), kernels.ErrMessage},
		"a range that overflows":    {launch(at(1, 0, 64), 8, 1<<32, 1<<32), kernels.ErrMessage},
	} {
		if !errors.Is(test.got, test.want) {
			t.Errorf("%s: got %v, want %v", name, test.got, test.want)
		}
	}
	_, err := stub.Launch(ctx, &wire.LaunchRequest{Session: mine, Hash: kernel.Hash[:], Over: make([]int64, 2*wire.MaxInline)})
	if err == nil || !strings.Contains(err.Error(), "bytes and the limit is") {
		t.Errorf("a vast request was decoded: %v", err)
	}
	if buffers := node.Devices()[0].Stats().Memory.Buffers; buffers != 1 {
		t.Errorf("the node holds %d buffers", buffers)
	}
}
