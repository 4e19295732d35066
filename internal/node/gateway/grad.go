package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/granary/granary/internal/cluster/wire"
	"github.com/granary/granary/internal/compiler"
	"github.com/granary/granary/internal/compiler/typedjson"
	"github.com/granary/granary/internal/remote/code"
)

// adjoints decodes a request's. Each has the size of its argument, so maxArgs bounds them too.
func adjoints(k *compiler.Kernel, params []typedjson.Param, args [][]byte, r *wire.RunRequest) ([][]byte, error) {
	weights, err := typedjson.DecodeWeights([]byte(cmp.Or(r.Adjoints, "{}")), params, args, maxArgs)
	if err != nil {
		return nil, fmt.Errorf("adjoints: %w", err)
	}
	for name, bytes := range r.BinaryAdjoints {
		i := slices.IndexFunc(k.Params, func(p compiler.Param) bool { return p.Name == name })
		switch _, given := r.Binary[name]; {
		case !given:
			return nil, fmt.Errorf("adjoints: %.80q is not among the arguments in binary", name)
		case !params[i].Slice || !params[i].Type.HasFloats():
			return nil, fmt.Errorf("adjoints: only a slice that holds floats has weights; leave %s out", name)
		case len(bytes) != len(args[i]):
			return nil, fmt.Errorf("adjoints: the weights of %s have %d bytes and it has %d; give one for each element", name, len(bytes), len(args[i]))
		}
		weights[i] = code.Aligned(len(bytes))
		copy(weights[i], bytes)
		params[i].Type.KeepFloats(weights[i])
	}
	return weights, nil
}

// addGradients gives each in the form that its argument had.
func addGradients(response *wire.RunResponse, k *compiler.Kernel, params []typedjson.Param, args, gradients [][]byte, r *wire.RunRequest) error {
	var text boundedText
	if err := typedjson.WriteGradients(&text, params, args, gradients); err != nil {
		return err
	}
	response.Gradients, response.BinaryGradients = strings.TrimSpace(text.String()), map[string][]byte{}
	for i, p := range k.Params {
		if _, given := r.Binary[p.Name]; given && compiler.Grain(p.Type) > 0 {
			response.BinaryGradients[p.Name] = gradients[i]
		}
	}
	return nil
}
