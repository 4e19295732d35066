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
// A [Ring] is one producer: it keeps each message until a checkpoint covers it, and
// sends it again if a node dies first. So a message takes effect exactly once while
// its Ring is open, and for good once a checkpoint covers it. Until then its reply
// and its publications are provisional. [Ring.Checkpoint], [Ring.Drain] and
// [Ring.Close] wait for that.
//
// Errors and faults are those of package ringkernel, and the two declared here.
package rings
