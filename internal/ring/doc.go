// Package ring is the host's side of rings: it lays them out on a device, feeds
// their queues, launches and parks their kernel, and grows their tables. It deals
// in bytes; package ringkernel is its typed face, and package layout says who
// owns each word of memory. A sharded ring has no engine: package rounds runs it, as a [Tenant].
//
// # Parts
//
// An [Engine] is made of these parts. Each knows only parts that are listed before
// it, and none knows the Engine.
//
//	plan       sizes and offsets, which never change
//	life       whether the rings are paused, closing or ended
//	kernel     the loaded code, and the memory of its arguments
//	queues     the lanes: who may add to them, replies, the clock, the mail and the line
//	courier    launches the kernel on a GPU, and carries the mail
//	runners    launch the kernel when a lane has work, and park it
//	editor     gives device-only memory to one user, with the kernel parked
//	input      sends a call, and waits for its replies
//	batches    send a large batch as rounds
//	events     deliver publications and faults
//	table      grows the actors' tables, and reads and replaces their contents
//	snapshots  write and restore all of a ring's actors
//	lifecycle  starts the goroutines; drains, pauses and closes; frees the memory
//
// # Locks
//
// A goroutine takes these in order, and may skip any:
//
//	editor.lock  for an edit
//	runner.mu    for a launch; an edit takes it only to see that none is running
//	queues.mu    for a look at the queues
//
// The first is a channel, so that a wait for it ends with its context.
// Nothing is taken under events.mu or Site.mu. Totals.mu comes before queues.mu.
//
// Tokens keep senders waiting, and never the kernel. A round takes its part of memory,
// and then waits for the queues' gate to be free. The gate is taken before editor.lock.
// Their transfer area is taken with
// nothing held, and is given back by whoever collects the reply.
package ring
