// Package rpc holds the generated messages and stubs of the protocol by which nodes
// and clients find shards and call them. It is promised to the previous release's
// nodes, not to users.
package rpc
