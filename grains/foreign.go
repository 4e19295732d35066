package grains

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/granary/granary/internal/cluster/fault"
	"github.com/granary/granary/internal/grains/contract"
	"github.com/granary/granary/messages"
)

// callForeign makes an ordinary call for a program that lacks the method's Go
// types. So the grain, and what it saves for an idempotency key, cannot tell.
func (m *Method[Request, Reply]) callForeign(ctx context.Context, from contract.Caller, c contract.ForeignCall) ([]byte, error) {
	var request Request
	var err error
	switch {
	case c.Protobuf && (!speaksProtobuf[Request]() || !speaksProtobuf[Reply]()):
		err = errors.New("its request and reply are not both protobuf messages; send JSON")
	case c.Tell && c.Once != "":
		err = errors.New("a tell takes no idempotency key")
	case c.Protobuf:
		request, err = m.request.Decode(c.Request)
	default:
		request, err = m.fromJSON(c.Request)
	}
	if err != nil {
		return nil, m.describe(c.Key, fault.Refused(fmt.Errorf("%w: %w", messages.ErrBadMessage, err)))
	}
	if c.Tell {
		return nil, m.Tell(ctx, from, c.Key, request)
	}
	reply, err := m.call(ctx, from, c.Key, c.Once, request)
	if err != nil {
		return nil, err
	}
	var encoded []byte
	switch message, isMessage := any(reply).(proto.Message); {
	case c.Protobuf:
		encoded, err = m.reply.Append(nil, reply)
	case isMessage:
		encoded, err = protojson.Marshal(message)
	default:
		encoded, err = json.Marshal(reply)
	}
	if err != nil {
		return nil, m.describe(c.Key, fault.Grain(fmt.Errorf("the handler ran, but its reply cannot be sent: %w: %w", messages.ErrBadMessage, err)))
	}
	return encoded, nil
}

// speaksProtobuf takes struct{} for the empty message.
func speaksProtobuf[T any]() bool {
	switch any(*new(T)).(type) {
	case proto.Message, struct{}:
		return true
	}
	return false
}

// fromJSON refuses unknown fields, which are most often misspelt ones. No text at
// all is the zero value.
func (m *Method[Request, Reply]) fromJSON(text []byte) (request Request, err error) {
	if _, isMessage := any(request).(proto.Message); isMessage {
		if request, err = m.request.Decode(nil); err == nil && len(text) > 0 {
			err = protojson.Unmarshal(text, any(request).(proto.Message))
		}
		return request, err
	}
	if len(text) == 0 {
		return request, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return request, fmt.Errorf("the JSON is not a %T: %w", request, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return request, errors.New("there is more after the JSON value")
	}
	return request, nil
}
