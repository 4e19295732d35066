/* What a ring's kernel asks of a dialect, beyond its prelude. */

/* The address spaces of device memory, and of a worker's own. */
#define GLOBAL
#define PRIVATE

/* An acquiring load and a releasing store of a u32 in queues that the host shares. A counter
   needs no order, but must not tear. Only workers on the host use these. */
#define LOAD_HOST(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define STORE_HOST(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define STORE_HOST32(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define STORE_HOST64(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)

/* Atomics on a u32 among all workers. Each acquires and releases, and the last three
   return the old value. PEEK_DEVICE need not acquire. */
#define LOAD_DEVICE(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define PEEK_DEVICE LOAD_DEVICE
#define STORE_DEVICE(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define ADD_DEVICE(p, v) __atomic_fetch_add(p, v, __ATOMIC_ACQ_REL)
#define SWAP_DEVICE(p, v) __atomic_exchange_n(p, v, __ATOMIC_ACQ_REL)
#define COMPARE_SWAP_DEVICE(p, old, v) __sync_val_compare_and_swap(p, old, v)

/* How many messages ahead to fetch an actor; 0 for not at all. */
#define AHEAD 16
#define PREFETCH(p) __builtin_prefetch(p, 1)

/* The watcher found nothing on the line. */
#if defined __x86_64__
#define PAUSE() __builtin_ia32_pause()
#else
#define PAUSE() __asm__ volatile("yield")
#endif

/* A type through which memory of any other may be reached. */
#define ANY(type) type

/* The kernel's head, and its worker's number. */
#define RING_KERNEL(parameters) void granary_ring(parameters, u64 worker)
#define WORKER ((u32)worker)
