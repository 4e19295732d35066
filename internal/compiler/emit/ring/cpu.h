/* What a ring's kernel asks of a dialect, beyond its prelude. AT must reach memory of any type. */

/* The address space of device memory. */
#define GLOBAL

/* Atomics on a u32 among all workers. Each acquires and releases, and the last three
   return the old value. PEEK_DEVICE need not acquire. Workers on the host also
   use the first two on queues that they share with it, and store a u64 there. */
#define LOAD_DEVICE(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define STORE_DEVICE(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define PEEK_DEVICE LOAD_DEVICE
#define ADD_DEVICE(p, v) __atomic_fetch_add(p, v, __ATOMIC_ACQ_REL)
#define SWAP_DEVICE(p, v) __atomic_exchange_n(p, v, __ATOMIC_ACQ_REL)
#define COMPARE_SWAP_DEVICE(p, old, v) __sync_val_compare_and_swap(p, old, v)

/* A u64 of the line, which the host uses at the same time. */
#define LOAD_MAPPED(p) (*(volatile u64 *)(p))
#define STORE_MAPPED(p, v) (*(volatile u64 *)(p) = (v))

/* The kernel's head, and its worker's number. */
#define RING_KERNEL(...) void granary_ring(__VA_ARGS__, u64 worker)
#define WORKER ((u32)worker)

/* These two are needed only where the ringloop.Target has Ahead, and Hints. */
#define PREFETCH(p) __builtin_prefetch(p, 1)
#if defined __x86_64__
#define PAUSE() __builtin_ia32_pause()
#else
#define PAUSE() __asm__ volatile("yield")
#endif
