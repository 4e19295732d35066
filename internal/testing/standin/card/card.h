/* The stand-in's state. One mutex guards all of it; kernels and copies run without. */
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "contract.h"

namespace standin {
using namespace std;

constexpr int multiprocessors = 2, threads_each = 1024, blocks_each = 4, max_cards = 2;

constexpr char ptx_head[] = ".version stand-in\n";

enum Kind { device_memory, host_memory, mapped_memory, managed_memory };

/* The address of device memory is one that the host cannot follow; bytes is where it really lies. */
struct Allocation {
	CUcontext owner;
	Kind kind;
	size_t size;
	char *bytes, *mapping;
	size_t mapping_size;
};

/* A launch, with its arguments copied and their addresses made real. */
struct Grid {
	CUfunction function;
	uint3 grid, block;
	vector<vector<max_align_t>> values;
	vector<pair<char *, char *>> host_ranges;
	bool resident;
};
}

using namespace standin;

struct CUctx_st {
	int references, held_threads, resident_kernels;
	size_t used, stack = 1024;
	bool peer;
};

struct CUstream_st {
	CUcontext owner;
	deque<function<void()>> work;
	/* Work is counted as it is enqueued, let go and ended. It is let go only when the host asks about it. */
	uint64_t enqueued, released, ended;
	bool closed;
};

struct CUevent_st {
	CUcontext owner;
	unsigned flags;
	shared_ptr<CUstream_st> stream;
	uint64_t place;
};

struct CUfunc_st {
	CUmodule module;
	const Kernel *kernel;
	bool ring;
	int dynamic_bytes;
};

struct CUmod_st {
	CUcontext owner;
	void *library;
	int file, shared_bytes, thread_bytes, local_bytes;
	map<string, CUfunc_st> functions;
};

namespace standin {

struct State {
	mutex lock;
	condition_variable changed;
	map<string, long> settings{{"cards", 1}, {"peers", 0}, {"version", 13000}, {"init", 0}, {"major", 9}, {"memory", 4L << 30}, {"watchdog", 0},
		{"cublas", 12}, {"mode", CU_COMPUTEMODE_DEFAULT}, {"atomics", 1}, {"flaw", 0}};
	map<string, long> counts;
	map<string, CUresult> failures;
	string violations;
	bool started;
	atomic<CUresult> poison;
	CUctx_st contexts[max_cards];
	map<CUdeviceptr, Allocation> allocations;
	map<CUstream, shared_ptr<CUstream_st>> streams;
	set<CUevent> events;
	set<CUmodule> modules;
	set<CUfunction> functions;
};

/* Never destroyed, since threads may be running at exit. */
static State &state = *new State{};
static thread_local CUcontext current;

/* Notes a call that NVIDIA's documents forbid, or that may hang a real card. The lock is held. */
static CUresult violation(const string &what, CUresult result) {
	fprintf(stderr, "CUDA stand-in: violation: %s\n", what.c_str());
	state.violations += what + "\n";
	return result;
}

/* The documents promise no more use of CUDA in the process, on any card. The lock is held. */
static void poison(CUresult result) {
	CUresult none = CUDA_SUCCESS;
	state.poison.compare_exchange_strong(none, result);
	state.changed.notify_all();
}

/* A Call holds the lock, and makes the checks that begin every function. */
struct Call : unique_lock<mutex> {
	const string name;
	CUresult result = CUDA_SUCCESS;

	Call(const char *name, bool in_context) : unique_lock(state.lock), name(name) {
		state.counts[name]++;
		if (auto planned = state.failures.extract(name)) result = planned.mapped();
		else if (!state.started) result = refuse("before cuInit", CUDA_ERROR_NOT_INITIALIZED);
		else if (!in_context) return;
		else if (!current) result = refuse("on a thread with no context", CUDA_ERROR_INVALID_CONTEXT);
		else if (!current->references) result = refuse("in a context that was released", CUDA_ERROR_CONTEXT_IS_DESTROYED);
		else result = state.poison;
	}

	CUresult refuse(const string &how, CUresult code = CUDA_ERROR_INVALID_VALUE) { return violation(name + " " + how, code); }

	CUresult wait(const function<bool()> &until) {
		state.changed.wait(*this, [&] { return state.poison || until(); });
		return state.poison;
	}

	/* Waits for a card, or with none for all, as the call may on a real one. Behind a
	   resident kernel that would be for ever. */
	CUresult synchronise(CUcontext context) {
		for (CUctx_st &c : state.contexts)
			if (c.resident_kernels && (!context || context == &c)) return refuse("behind a resident kernel", CUDA_ERROR_NOT_PERMITTED);
		vector<pair<shared_ptr<CUstream_st>, uint64_t>> ends;
		for (auto &[_, s] : state.streams)
			if (!context || s->owner == context) ends.emplace_back(s, s->released = s->enqueued);
		state.changed.notify_all();
		for (auto &end : ends) wait([&] { return end.first->ended >= end.second; });
		return state.poison;
	}

	CUresult own(CUstream s) {
		if (!s) return refuse("on the null stream", CUDA_ERROR_INVALID_HANDLE);
		if (!state.streams.count(s) || s->owner != current) return refuse("on a stream that is not of the current context", CUDA_ERROR_INVALID_HANDLE);
		return CUDA_SUCCESS;
	}

	CUresult enqueue(CUstream s, function<void()> work) {
		if (CUresult r = own(s)) return r;
		return s->work.push_back(move(work)), s->enqueued++, CUDA_SUCCESS;
	}
};

#define TRY(step) if (CUresult failure = (step)) return failure
#define ANYWHERE Call call(__func__, false); TRY(call.result)
#define IN_CONTEXT Call call(__func__, true); TRY(call.result)

/* Finds the allocation that holds a range, and sets where that really lies. */
static Allocation *find(CUdeviceptr p, size_t size, char *&bytes) {
	auto after = state.allocations.upper_bound(p);
	if (after == state.allocations.begin()) return nullptr;
	auto &[base, a] = *--after;
	if (p - base > a.size || size > a.size - (p - base)) return nullptr;
	return bytes = a.bytes + (p - base), &a;
}

/* Signals meant for the process must not land on a thread that Go does not know. */
static thread spawn(function<void()> body) {
	sigset_t blocked, before;
	sigfillset(&blocked);
	for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP}) sigdelset(&blocked, fault);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	thread t(move(body));
	pthread_sigmask(SIG_SETMASK, &before, nullptr);
	return t;
}

}
