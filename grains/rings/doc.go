// Package rings spreads a ring over the devices of a cluster, and keeps its actors
// through the death of a node.
//
// A sharded ring has a name, and the handler and the methods of a ring of package
// ringkernel. The handler travels as source, so any node can run it.
//
//	means, err := rings.Open[string](ctx, client, "means", MeanRing, rings.Options{})
//	defer means.Close(ctx)
//	mean, err := means.Ask(ctx, "oslo", 4)
//
// Each shard writes its messages to a log in the store, and lets out nothing that came of
// them until the store has it. So a reply or a publication, once given, is final. A [Ring]
// is one producer: it keeps each message until then, and sends it again if a node dies
// first, so a message takes effect exactly once.
//
// Errors and faults are those of package ringkernel, and those declared here.
package rings
