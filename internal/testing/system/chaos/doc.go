// Package chaos tests a cluster of real processes, under load, through kills,
// pauses, joins, drains, store outages and partitions. "make chaos" runs it.
//
// It needs Linux, root, iproute2, nftables and PostgreSQL. The test runs in network
// and process namespaces of its own, and each node in a further network
// namespace, so it changes nothing in the machine's network and leaves no process.
package chaos
