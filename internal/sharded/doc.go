// Package sharded spreads a ring over a cluster. It has the protocol and the producer,
// and deals in bytes. Package rings adds the types, and package host is a node's side.
//
// The registry, which is one shard, keeps each ring's [Definition] in the store.
// On each device that has shards of a ring, a group runs one engine for them all.
// A [Handle] is a producer, and so is each shard, through its outbox.
//
// These rules make a message take effect exactly once:
//
//  1. A producer numbers its messages to each shard, and keeps them until it hears
//     that a committed checkpoint covers them.
//  2. A shard has a mark for each producer: how many of its messages it has taken.
//     It takes only the next, and tells the producer the mark. So repeats are
//     dropped, and a producer sees when a shard has gone back and sends again.
//  3. A checkpoint has the actors, the marks, the replies that their producers have
//     not acknowledged, and the outbox, all of one moment. It is committed for all
//     shards of a device in one fenced write.
//  4. A send to another device leaves only after that commit, so nothing outside a
//     device depends on what it could lose.
//  5. A group that is in doubt drops everything and loads its shards again.
package sharded
