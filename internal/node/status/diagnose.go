package status

import (
	"context"
	"errors"
	"strings"

	"github.com/granary/granary/internal/cluster/transport"
	"github.com/granary/granary/messages"
)

// Diagnose puts a failure of AskNode in an operator's words. Secured says whether the
// asker has a certificate. gRPC keeps only the text of a dial's error.
func Diagnose(err error, secured bool) (cause, remedy string) {
	const address = "check that it is a running node's listen address (--listen), and not its gossip or HTTP port"
	text := strings.TrimPrefix(err.Error(), messages.ErrNodeLost.Error()+": ")
	has := func(words string) bool { return strings.Contains(text, words) }
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "it does not answer", address + ", and that no firewall is in the way"
	case has("connection refused"):
		return "nothing listens there", "check the address, and that the node is running"
	case has("lookup "):
		return "the host's name does not resolve", "check its spelling, or use an IP address"
	case errors.Is(err, errors.ErrUnsupported):
		return "it is another program's gRPC server", address
	case has("x509: ") || errors.Is(err, transport.ErrUntrusted) && has("certificate"):
		return "a certificate was refused (" + text[max(0, strings.LastIndex(text, "tls: ")):] + ")", "use --certs from the cluster's own authority, and renew any that has expired"
	case secured && has("handshake"):
		return "it does not speak a node's TLS", "leave out --certs if the node has none, or " + address
	case !secured && (has("preface") || has("broken pipe") || has("connection reset") || has("EOF")):
		return "it does not answer as a node without certificates does", "give --certs if the cluster has them, or " + address
	}
	return text, address
}
