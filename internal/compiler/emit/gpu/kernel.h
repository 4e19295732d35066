typedef struct { i64 x, y, z; } point;
typedef struct { point size, first, end; i64 polls, step, each; } grid;
typedef struct { volatile i32 stop; i32 status; i64 site, a, b; point item; } control;
enum { DONE, FAULTED, STOPPED, EXHAUSTED };

#define LOCAL_x LOCAL_ID(x, 0)
#define LOCAL_y LOCAL_ID(y, 1)
#define LOCAL_z LOCAL_ID(z, 2)
#define LOCAL_INDEX (GROUP_y * GROUP_z == 1 ? LOCAL_x : (LOCAL_z * LOCAL_SIZE(y, 1) + LOCAL_y) * LOCAL_SIZE(x, 0) + LOCAL_x)
#define GROUP_LEN (GROUP_y * GROUP_z == 1 ? LOCAL_SIZE(x, 0) : LOCAL_SIZE(x, 0) * LOCAL_SIZE(y, 1) * LOCAL_SIZE(z, 2))
#define GROUP_OF(name) (i64)((u64)name / GROUP_##name)
#define INDEX(name, number) name = G.first.name + GROUP_ID(name, number) * LOCAL_SIZE(name, number) + LOCAL_ID(name, number)

#if GROUPS
#define EACH_ITEM const i64 INDEX(x, 0), INDEX(y, 1), INDEX(z, 2);
#elif defined(GRANARY_SERIAL)
#define EACH_UNROLLED for (i64 x, y, z; 0;)
#define EACH_ITEM \
	for (i64 z = G.first.z; z < G.end.z; z++) \
		for (i64 y = G.first.y; y < G.end.y; y++) \
			for (i64 x = G.first.x; steps = 0, x < G.end.x; x++)
#elif defined(SEVERAL_ITEMS)
/* Both loops go through the thread's work-items, and the second goes on where the first ends. */
#define OWN_ITEMS \
	const i64 INDEX(y, 1), INDEX(z, 2), thread = GROUP_ID(x, 0) * LOCAL_SIZE(x, 0) + LOCAL_ID(x, 0); \
	i64 x = G.first.x + (thread & -STRIDE) * (u32)G.each + (thread & (STRIDE - 1)); \
	if (y >= G.end.y || z >= G.end.z || x >= G.end.x) return; \
	i32 left = G.end.x - x < STRIDE * G.each ? (i32)(G.end.x - x) : STRIDE * (i32)G.each
#define EACH_UNROLLED _Pragma("unroll 1") for (; left > (UNROLL - 1) * STRIDE; x += UNROLL * STRIDE, left -= UNROLL * STRIDE)
#define EACH_ITEM _Pragma("unroll 1") for (; steps = 0, left > 0; x += STRIDE, left -= STRIDE)
#else
#define EACH_ITEM \
	const i64 INDEX(x, 0), INDEX(y, 1), INDEX(z, 2); \
	if (x < G.end.x && y < G.end.y && z < G.end.z)
#endif
#ifndef OWN_ITEMS
#define OWN_ITEMS
#endif

/* The first work-item to end the launch says why. claim is in the device's own
   memory, since read-modify-write is not atomic across the bus. */
INLINE void report(GLOBAL control *C, GLOBAL i32 *claim, i32 status, i64 site, i64 a, i64 b, i64 x, i64 y, i64 z) {
	if (compare_swap((volatile GLOBAL u32 *)claim, (u32)0, (u32)1) != 0) return;
	C->site = site, C->a = a, C->b = b;
	C->item.x = x, C->item.y = y, C->item.z = z;
	HOST_FENCE();
	C->status = status;
}

/* Reads of one word of the host's go one after another, about 2 us each, so a
   work-item that finds another looking leaves it to that one. It does not always,
   as nothing promises that the other runs. */
INLINE bool told_to_stop(GLOBAL control *C, volatile GLOBAL u32 *looking, i64 polls) {
	if (polls % 1024 == 0) return C->stop;
	if (PEEK(looking, u32) != 0 || compare_swap(looking, (u32)0, (u32)1) != 0) return false;
	if (C->stop) return true;
	compare_swap(looking, (u32)1, (u32)0);
	return false;
}

INLINE bool must_stop(GLOBAL control *C, GLOBAL i32 *claim, i64 polls, i64 budget, i64 x, i64 y, i64 z) {
	const bool spent = polls >= budget;
	if (PEEK((volatile GLOBAL u32 *)claim, u32) != 0) return true;
	if (!spent && !told_to_stop(C, (volatile GLOBAL u32 *)claim + 1, polls)) return false;
	report(C, claim, spent ? EXHAUSTED : STOPPED, 0, 0, 0, x, y, z);
	return true;
}

#define DUE(counter) (++counter % POLL_STEPS == 0)
#define MUST_STOP(counter) must_stop(C, claim, (i64)(counter / POLL_STEPS), G.polls, x, y, z)

#define REPORT_FAULT(site, a, b, x, y, z) report(C, claim, FAULTED, (site) | G.step << 32, a, b, x, y, z)

/* In a sequence, what follows a launch that has failed does nothing. A group
   leaves together, though a launch beside it may fail at any moment. */
#if !defined(SEQUENCES)
#define SKIP
#elif CONVERGED
#define SKIP \
	if (G.step) { \
		if (LOCAL_INDEX == 0) verdict = *claim; \
		BARRIER(); \
		if (verdict) return; \
		BARRIER(); \
	}
#else
#define SKIP if (G.step && *claim) return
#endif

#if CONVERGED
/* No work-item leaves alone, since the others would wait at the next barrier. */
#define BEGIN u64 steps = 0, group_steps = 0; SHARED i32 verdict; SKIP; OWN_ITEMS
#define FAULT(site, a, b, x, y, z) REPORT_FAULT(site, a, b, x, y, z)
#define POLL_ALONE(stop) if (DUE(steps)) stop = MUST_STOP(steps)
#define POLL_TOGETHER(stop) \
	if (DUE(group_steps)) { \
		if (LOCAL_INDEX == 0) verdict = MUST_STOP(group_steps); \
		BARRIER(); \
		stop = verdict; \
		BARRIER(); \
	}
#define CLEAR(memory, bytes) \
	BARRIER(); \
	for (i64 word = LOCAL_INDEX; word < (bytes + 7) / 8; word += GROUP_LEN) memory[word] = 0; \
	BARRIER()
#else
#define BEGIN u64 steps = 0; SKIP; OWN_ITEMS
#define FAULT(site, a, b, x, y, z) { REPORT_FAULT(site, a, b, x, y, z); return; }
#define POLL() if (DUE(steps) && MUST_STOP(steps)) return
#endif
