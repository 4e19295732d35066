/* What the stand-in and the kernels that it compiles know of each other. */

struct uint3 { unsigned x, y, z; };

namespace standin {

struct Place { uint3 thread, block, block_size, grid_size; };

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
