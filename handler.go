package granary

import "net/http"

// Handler returns what the start command serves on its HTTP port: the status page
// at /, /healthz, /readyz and Prometheus's /metrics. It may be mounted under a
// prefix with http.StripPrefix, and still answers after Close.
//
// Health is open to all. The rest is served on loopback to requests whose Host is
// a loopback name. Elsewhere it needs [Config.Insecure] or, on a node with
// [Config.Certs], a TLS client that shows a certificate of the cluster's.
func (n *Node) Handler() http.Handler { return n.monitor }
