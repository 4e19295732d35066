package transport

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"

	"github.com/granary/granary/gpu"
	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/cluster/rpc"
	"github.com/granary/granary/kernels"
	"github.com/granary/granary/messages"
)

const (
	// maxStatusText keeps a status, which travels in headers, within the 8 KiB that
	// the gRPC of other languages takes.
	maxStatusText = 2 << 10
	// maxLog bounds what travels of a compiler's log.
	maxLog = 16 << 10
)

var classes = map[rpc.CallFailure_Outcome]error{
	rpc.CallFailure_NOT_DELIVERED: messages.ErrNotDelivered,
	rpc.CallFailure_UNKNOWN:       messages.ErrOutcomeUnknown,
	rpc.CallFailure_GRAIN:         messages.ErrGrain,
}

// Status gives an error a gRPC code and the details from which the other end of a
// Channel rebuilds it: there errors.Is finds each sentinel that it wraps, and
// errors.As a *kernels.Fault. A handler's plain error gets the code Unknown.
func Status(code codes.Code, err error) error {
	failure := fault.Grain(err).Wire()
	details := []protoadapt.MessageV1{&rpc.Failure{Class: failure.Class, Causes: failure.Causes}}
	if f, ok := errors.AsType[*kernels.Fault](err); ok {
		details = append(details, &rpc.KernelFault{
			Kernel: f.Kernel, File: strings.ToValidUTF8(f.File, "\uFFFD"), Line: int32(f.Line),
			Item: []int64{int64(f.Item[0]), int64(f.Item[1]), int64(f.Item[2])},
			Kind: string(f.Kind), Index: int64(f.Index), Length: int64(f.Length), Reason: strings.ToValidUTF8(f.Reason, "\uFFFD"),
		})
	}
	if refusal, ok := errors.AsType[*gpu.CompileError](err); ok {
		details = append(details, &rpc.CompilerLog{Text: strings.ToValidUTF8(refusal.Log[:min(len(refusal.Log), maxLog)], "\uFFFD")})
	}
	for outcome, class := range classes {
		if errors.Is(err, class) {
			details = append(details, &rpc.CallFailure{Outcome: outcome})
			break
		}
	}
	text := failure.Text
	if len(text) > maxStatusText {
		text = strings.ToValidUTF8(text[:maxStatusText], "") + "..."
	}
	plain := status.New(code, text)
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

// answer is an offered handler's error as it leaves the node.
func answer(err error) error {
	if _, ok := err.(interface{ GRPCStatus() *status.Status }); ok || err == nil { // a wrapped status is some other call's
		return err
	}
	return Status(codes.Unknown, err)
}

// An answered error is one that a node's handler returned.
type answered struct {
	failure *fault.Error
	typed   error // a fault or a compiler's refusal, or nil
	class   error // of a call to a grain, or nil
	status  *status.Status
}

func (a *answered) Error() string { return a.failure.Error() }
func (a *answered) Unwrap() error { return a.typed }

// GRPCStatus lets a handler pass on another node's answer as it is.
func (a *answered) GRPCStatus() *status.Status { return a.status }

func (a *answered) Is(target error) bool {
	return target == a.class || target != messages.ErrGrain && a.failure.Is(target)
}

// rebuild is the inverse of Status, or nil if s did not come from there.
func rebuild(s *status.Status) error {
	a := answered{status: s}
	for _, detail := range s.Details() {
		switch d := detail.(type) {
		case *rpc.Failure:
			failure := proto.CloneOf(d)
			failure.Class, failure.Text = rpc.Failure_GRAIN, s.Message()
			a.failure = fault.FromWire(failure)
		case *rpc.CompilerLog:
			a.typed = &gpu.CompileError{Log: d.Text}
		case *rpc.CallFailure:
			a.class = classes[d.Outcome]
		case *rpc.KernelFault:
			f := &kernels.Fault{
				Kernel: d.Kernel, File: d.File, Line: int(d.Line),
				Kind: kernels.FaultKind(d.Kind), Index: int(d.Index), Length: int(d.Length), Reason: d.Reason,
			}
			for i := range min(len(d.Item), len(f.Item)) {
				f.Item[i] = int(d.Item[i])
			}
			a.typed = f
		}
	}
	if a.failure == nil {
		return nil
	}
	return &a
}

// expiry returns the error of a context that has ended or is about to, since a
// node may see a deadline pass before its caller does.
func expiry(ctx context.Context, code codes.Code) error {
	if _, bounded := ctx.Deadline(); ctx.Err() == nil && bounded && code == codes.DeadlineExceeded {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// A lost error says that a node, and so each of its devices, is out of reach.
type lost struct{ cause error }

// Lost returns an error that matches messages.ErrNodeLost and gpu.ErrDeviceLost.
func Lost(cause error) error { return lost{cause} }

func (l lost) Error() string   { return messages.ErrNodeLost.Error() + ": " + l.cause.Error() }
func (l lost) Unwrap() []error { return []error{messages.ErrNodeLost, gpu.ErrDeviceLost, l.cause} }
