package host

import (
	"errors"

	"github.com/granary/granary/internal/cluster/route"
)

var errNoCaller = errors.New("there is no caller: pass a node, a client or a handler's context")

// RouterOf returns the way from a caller to its cluster's members.
func RouterOf(from Caller) (*route.Router, error) {
	if from == nil || from.origin().router == nil {
		return nil, errNoCaller
	}
	return from.origin().router, nil
}
