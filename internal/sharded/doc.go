// Package sharded has what both sides of a sharded ring know: its limits, its errors and
// its calls. It deals in bytes; package rings adds the types.
//
//   - schema is the messages, and protocol the rules that make each take effect once.
//   - producer is a caller's side.
//   - registry is the one writer of rings' definitions, and host runs a node's shards.
//   - journal keeps all that in the store, and format1 reads what came before it.
package sharded
