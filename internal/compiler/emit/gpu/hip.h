/* What makes CUDA C++ into HIP, for hiprtc. For the same bits as other devices, build
   with -ffp-contract=off and -fno-strict-aliasing. */

#define __grid_constant__
#define __isLocal(p) __builtin_amdgcn_is_private(p)
#define __nanosleep(time) __builtin_amdgcn_s_sleep(1)

/* A wavefront of 64 holds two subgroups, and each sees only its own half. */
#define __shfl_sync(mask, v, from) (u32)__shfl((i32)(v), from, 32)
#define __ballot_sync(mask, vote) (u32)(__ballot(vote) >> (__lane_id() & 32))

/* A slice may lie in the host's memory, and the bus carries only integer addition and
   swaps. Any other atomic may be lost there without a word, so only a group's memory gets one. */
#define TRY_NATIVE(name, p, v, old) (__builtin_amdgcn_is_shared(p) && name(p, v, old))
