/* A block runs on one host thread, and its threads are fibers there. One gives way
   at a barrier, a meeting of its warp or a sleep, and now and then at an atomic or a fence. */

#include <ucontext.h>

#include <csetjmp>

#include "card.h"

namespace standin {

constexpr size_t stack_bytes = 1 << 20;
constexpr int give_way_every = 7;

struct Copy { void *to; const void *from; };

struct Fiber {
	jmp_buf resume;
	Place place;
	char *stack;
	bool waiting, meeting, ended;
	/* The last group is still open. */
	deque<vector<Copy>> copies;
};

/* Its meetings use the two sets of offers in turn, as a thread may come to one while others still read the last. */
struct Warp {
	Offer offers[2][warp_size];
	unsigned turn;
	vector<Fiber *> arrived;
};

struct Worker {
	const Grid &grid;
	vector<void *> arguments;
	deque<Fiber> fibers;
	vector<Warp> warps;
	Fiber *running;
	jmp_buf scheduler;
	uint3 block;
	unsigned threads, next_thread, hooks;
	int votes, tally;
	CUresult fault;
	chrono::steady_clock::time_point rested;
};

static thread_local Worker *worker;
static vector<char *> &spare_stacks = *new vector<char *>;

static void give_way() {
	if (!_setjmp(worker->running->resume)) _longjmp(worker->scheduler, 1);
}

[[noreturn]] static void abandon(CUresult fault) {
	worker->fault = fault;
	_longjmp(worker->scheduler, 1);
}

static void fence() {
	atomic_thread_fence(memory_order_seq_cst);
	if (++worker->hooks % give_way_every == 0) give_way();
}

/* A lone thread that signals the host may next count out its patience in reads
   across the bus, which take a thousand times as long on a card as here. */
static void system_fence() {
	const Grid &g = worker->grid;
	if (!g.resident && worker->threads == 1 && g.grid.x == 1 && g.grid.y == 1 && g.grid.z == 1) this_thread::sleep_for(50ms);
	fence();
}

static bool is_local(const volatile void *p) { return size_t((char *)p - worker->running->stack) < stack_bytes; }

static const Offer *meet(const Offer &mine) {
	Fiber &f = *worker->running;
	const uint3 at = f.place.thread, size = f.place.block_size;
	const unsigned t = (at.z * size.y + at.y) * size.x + at.x, lanes = min(warp_size, worker->threads - t / warp_size * warp_size);
	Warp &warp = worker->warps[t / warp_size];
	Offer *offers = warp.offers[warp.turn];
	offers[t % warp_size] = mine, f.meeting = true;
	warp.arrived.push_back(&f);
	if (warp.arrived.size() == lanes) {
		for (Fiber *met : warp.arrived) met->meeting = false;
		for (unsigned absent = lanes; absent < warp_size; absent++) offers[absent] = {{0xA5A5A5A4}}; /* rubbish, and no vote */
		warp.arrived.clear(), warp.turn ^= 1;
	}
	give_way();
	return offers;
}

static void await_copies(unsigned groups_left) {
	for (auto &groups = worker->running->copies; groups.size() > groups_left + 1; groups.pop_front())
		for (const Copy &c : groups.front()) memcpy(c.to, c.from, 16);
}

static const Runtime runtime = {
	[]() -> const Place * { return &worker->running->place; },
	give_way,
	fence,
	system_fence,
	[](const volatile void *p) {
		if (is_local(p)) abandon(CUDA_ERROR_INVALID_ADDRESS_SPACE);
		for (auto [begin, end] : worker->grid.host_ranges) {
			if (!worker->grid.resident || p < begin || p >= end) continue;
			state.lock.lock();
			violation("a resident kernel made a read-modify-write on host memory, which is not atomic there", CUDA_SUCCESS);
			state.lock.unlock();
			abandon(CUDA_ERROR_LAUNCH_FAILED);
		}
		fence();
	},
	[](int vote) {
		worker->votes += vote != 0, worker->running->waiting = true;
		give_way();
		return worker->tally;
	},
	is_local,
	[] { abandon(CUDA_ERROR_LAUNCH_FAILED); },
	meet,
	[](void *to, const void *from) {
		if ((size_t(to) | size_t(from)) % 16) abandon(CUDA_ERROR_MISALIGNED_ADDRESS);
		memset(to, 0xFF, 16); /* the old bytes may go at once */
		worker->running->copies.back().push_back({to, from});
	},
	[] { worker->running->copies.emplace_back(); },
	await_copies,
};

/* A fiber takes threads that have not started until there are none, so a kernel
   that never gives way needs only one. */
static void fiber_main() {
	Worker &w = *worker;
	Fiber &f = *w.running;
	const uint3 size = w.grid.block;
	for (;; f.ended = true, give_way())
		while (w.next_thread < w.threads) {
			const unsigned t = w.threads - 1 - w.next_thread++; /* no order is promised */
			f.place = {{t % size.x, t / size.x % size.y, t / size.x / size.y}, w.block, size, w.grid.grid};
			if (f.copies.size() != 1 || !f.copies[0].empty()) f.copies.assign(1, {});
			w.grid.function->kernel->run(w.arguments.data());
		}
}

static char *take_stack() {
	lock_guard held(state.lock);
	if (spare_stacks.empty()) return (char *)mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	char *stack = spare_stacks.back();
	return spare_stacks.pop_back(), stack;
}

__attribute__((noinline)) static void enter(Worker &w, Fiber &f) {
	w.running = &f;
	if (_setjmp(w.scheduler)) return void(w.running = nullptr);
	if (f.stack) _longjmp(f.resume, 1);
	ucontext_t first;
	getcontext(&first);
	first.uc_stack = {.ss_sp = f.stack = take_stack(), .ss_size = stack_bytes};
	makecontext(&first, fiber_main, 0);
	setcontext(&first);
}

/* A resident kernel shares its cores with the host that it serves. */
static void rest(Worker &w) {
	if (chrono::steady_clock::now() - w.rested < 300us) return;
	this_thread::sleep_for(20us);
	w.rested = chrono::steady_clock::now();
}

static void run_block(Worker &w) {
	size_t used = 0;
	for (w.next_thread = 0; w.next_thread < w.threads && !w.fault; used++) {
		if (used == w.fibers.size()) w.fibers.emplace_back();
		w.fibers[used].ended = false;
		enter(w, w.fibers[used]);
	}
	while (!w.fault && !state.poison) {
		bool ran = false, waiting = false, meeting = false;
		for (size_t i = 0; i < used && !w.fault; i++) {
			Fiber &f = w.fibers[i];
			if (!f.ended && !f.waiting && !f.meeting) enter(w, f), ran = true;
			waiting |= f.waiting, meeting |= f.meeting;
		}
		if (w.grid.resident) rest(w);
		if (ran) continue;
		if (meeting) {
			lock_guard held(state.lock);
			w.fault = violation("some threads of a warp missed an instruction that all must reach", CUDA_ERROR_LAUNCH_FAILED);
			return;
		}
		if (!waiting) return;
		w.tally = w.votes, w.votes = 0;
		for (Fiber &f : w.fibers) f.waiting = false;
	}
}

/* Runs blocks until next passes the last. */
static void run_blocks(const Grid &g, atomic<uint64_t> &next) {
	Worker w{g};
	for (auto &value : g.values) w.arguments.push_back((void *)value.data());
	w.threads = g.block.x * g.block.y * g.block.z;
	w.warps.resize((w.threads + warp_size - 1) / warp_size);
	worker = &w;
	const CUmodule module = g.function->module;
	void *shared = nullptr;
	((void (*)())dlsym(module->library, "standin_touch"))();
	dlinfo(module->library, RTLD_DI_TLS_DATA, &shared);
	const uint64_t blocks = uint64_t(g.grid.x) * g.grid.y * g.grid.z;
	for (uint64_t taken; !w.fault && !state.poison && (taken = next++) < blocks;) {
		const uint64_t b = blocks - 1 - taken;
		w.block = {unsigned(b % g.grid.x), unsigned(b / g.grid.x % g.grid.y), unsigned(b / g.grid.x / g.grid.y)};
		memset(shared, 0xA5, module->thread_bytes);
		run_block(w);
	}
	worker = nullptr;
	lock_guard held(state.lock);
	for (Fiber &f : w.fibers) spare_stacks.push_back(f.stack);
	if (w.fault) poison(w.fault);
}

static struct sigaction earlier[NSIG];

/* A kernel's crash poisons the context. Any other is Go's to handle. */
static void on_fault(int number, siginfo_t *info, void *context) {
	if (!worker || !worker->running) return earlier[number].sa_sigaction(number, info, context);
	abandon(number == SIGSEGV || number == SIGBUS ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_ILLEGAL_INSTRUCTION);
}

static void catch_faults() {
	struct sigaction action = {};
	action.sa_sigaction = on_fault;
	action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
	for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP}) {
		/* Go's handler expects other signals to be held off, and ours leaves by a jump. */
		sigaction(number, nullptr, &earlier[number]);
		action.sa_mask = earlier[number].sa_mask;
		for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP}) sigdelset(&action.sa_mask, fault);
		sigaction(number, &action, nullptr);
	}
}

}
