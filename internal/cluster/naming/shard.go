// Package naming says how shards, kinds and labels are named. Clients and nodes share it.
package naming

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// A ShardID names a shard. Name may hold any bytes.
type ShardID struct{ Kind, Name string }

// ShardOf returns the shard of a key in a kind with that many shards. With 0,
// each key is its own shard. Every process must agree on it, for good.
func ShardOf(kind string, shards uint32, key string) ShardID {
	if shards == 0 {
		return ShardID{Kind: kind, Name: key}
	}
	return ShardID{Kind: kind, Name: strconv.FormatUint(xxhash.Sum64String(key)%uint64(shards), 10)}
}

// Named reports whether ShardOf can give a name.
func Named(shards uint32, name string) bool {
	n, err := strconv.ParseUint(name, 10, 32)
	return shards == 0 || err == nil && n < uint64(shards) && strconv.FormatUint(n, 10) == name
}
