// Package schema has the messages that sharded rings send and store, which are generated
// from messages/proto/granary/rings, and what follows from their fields alone.
package schema
