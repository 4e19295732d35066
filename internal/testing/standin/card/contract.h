/* What the stand-in and the kernels that it compiles know of each other. */

struct uint3 { unsigned x, y, z; };

namespace standin {

struct Place { uint3 thread, block, block_size, grid_size; };

constexpr unsigned warp_size = 32;

/* What one thread brings when its warp meets. */
struct Offer { unsigned words[12]; };

/* How a thread lets its siblings run, and how they meet. */
struct Runtime {
	const Place *(*place)();
	void (*pause)();
	void (*fence)();
	void (*system_fence)();
	void (*atomic)(const volatile void *);
	int (*barrier)(int vote); /* returns the number of votes */
	bool (*is_local)(const volatile void *);
	void (*trap)();
	/* Waits for the warp, and returns an Offer for each lane. They last until the warp's next meeting. */
	const Offer *(*meet)(const Offer &);
	/* A copy of 16 bytes that is made as late as PTX allows. */
	void (*copy_later)(void *to, const void *from);
	void (*commit_copies)();
	void (*await_copies)(unsigned groups_left);
};

constexpr int max_parameters = 256;
constexpr int max_shared_bytes = 99 << 10;

struct Kernel {
	void (*run)(void **arguments);
	int bound; /* from __launch_bounds__, or 0 */
	int count;
	unsigned short sizes[max_parameters];
	bool pointers[max_parameters];
};

}
