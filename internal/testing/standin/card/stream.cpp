/* Streams and events. Each stream is a host thread. */

#include "card.h"

namespace standin {

static void serve(const shared_ptr<CUstream_st> &s) {
	unique_lock held(state.lock);
	for (;; s->ended++, state.changed.notify_all()) {
		state.changed.wait(held, [&] { return s->ended < s->released || s->closed || state.poison; });
		if (s->ended == s->released || state.poison) return;
		const function<void()> work = move(s->work.front());
		s->work.pop_front();
		held.unlock();
		work();
		held.lock();
	}
}

static void let_go(CUstream s, uint64_t place) {
	if (place > s->released) s->released = place, state.changed.notify_all();
}

static CUresult own(Call &call, CUevent e) {
	return state.events.count(e) && e->owner == current ? CUDA_SUCCESS : call.refuse("with an event that is not of the current context", CUDA_ERROR_INVALID_HANDLE);
}

}

CUresult cuStreamCreate(CUstream *out, unsigned flags) {
	IN_CONTEXT;
	if (flags != CU_STREAM_NON_BLOCKING) return call.refuse("of a stream that waits for the null stream");
	const auto s = make_shared<CUstream_st>();
	s->owner = current;
	state.streams[*out = s.get()] = s;
	spawn([s] { serve(s); }).detach();
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream s) {
	IN_CONTEXT;
	TRY(call.own(s));
	let_go(s, s->enqueued);
	TRY(call.wait([&] { return s->ended == s->enqueued; }));
	s->closed = true, state.changed.notify_all();
	return state.streams.erase(s), CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream s) {
	IN_CONTEXT;
	TRY(call.own(s));
	let_go(s, s->enqueued);
	/* A host that polls would keep the core and the lock from the work that it waits for. */
	state.changed.wait_for(call, 50us, [&] { return s->ended == s->enqueued; });
	TRY(state.poison.load());
	return s->ended == s->enqueued ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream s) {
	IN_CONTEXT;
	TRY(call.own(s));
	let_go(s, s->enqueued);
	return call.wait([&] { return s->ended == s->enqueued; });
}

CUresult cuEventCreate(CUevent *e, unsigned flags) { IN_CONTEXT; return state.events.insert(*e = new CUevent_st{current, flags}), CUDA_SUCCESS; }

CUresult cuEventDestroy(CUevent e) {
	IN_CONTEXT;
	TRY(own(call, e));
	return state.events.erase(e), delete e, CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent e, CUstream s) {
	IN_CONTEXT;
	TRY(own(call, e));
	TRY(call.enqueue(s, [] {}));
	return e->stream = state.streams[s], e->place = s->enqueued, CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent e) {
	IN_CONTEXT;
	TRY(own(call, e));
	if (!e->stream) return CUDA_SUCCESS;
	let_go(e->stream.get(), e->place);
	return call.wait([&] { return e->stream->ended >= e->place; });
}

/* The answer is always the same: no timing comes from here. */
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
	IN_CONTEXT;
	for (CUevent e : {start, end}) {
		TRY(own(call, e));
		if (!e->stream || e->flags & CU_EVENT_DISABLE_TIMING) return call.refuse("with an event that holds no time", CUDA_ERROR_INVALID_HANDLE);
		if (e->stream->ended < e->place) return call.refuse("with an event that has not been reached", CUDA_ERROR_NOT_READY);
	}
	return *milliseconds = 1.0f / 1024, CUDA_SUCCESS;
}
