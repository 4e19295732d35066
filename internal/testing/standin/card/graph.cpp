/* Graphs of kernels. Of the nodes that are ready, the last runs first. */

#include "card.h"

struct CUgraphNode_st {
	CUgraph graph;
	CUDA_KERNEL_NODE_PARAMS params;
	vector<vector<char>> values;
	set<size_t> after;
};

struct CUgraph_st { deque<CUgraphNode_st> nodes; };
struct CUgraphExec_st { deque<CUgraphNode_st> nodes; bool uploaded; };

namespace standin {
static set<CUgraph> graphs;
static set<CUgraphExec> executables;
}

#define WITH_GRAPH(known, g) IN_CONTEXT; if (!known.count(g)) return call.refuse("with no such graph")

CUresult cuGraphCreate(CUgraph *out, unsigned flags) {
	IN_CONTEXT;
	return flags ? call.refuse("with flags") : (graphs.insert(*out = new CUgraph_st), CUDA_SUCCESS);
}

CUresult cuGraphDestroy(CUgraph g) { WITH_GRAPH(graphs, g); return graphs.erase(g), delete g, CUDA_SUCCESS; }

CUresult cuGraphAddKernelNode(CUgraphNode *out, CUgraph g, const CUgraphNode *after, size_t count, const CUDA_KERNEL_NODE_PARAMS *params) {
	WITH_GRAPH(graphs, g);
	TRY(own(call, params->func));
	if (params->extra) return call.refuse("with extra options");
	CUgraphNode_st node{g, *params};
	for (size_t i = 0; i < count; i++) {
		size_t at = 0;
		while (at < g->nodes.size() && &g->nodes[at] != after[i]) at++;
		if (at == g->nodes.size() || !node.after.insert(at).second) return call.refuse("after a node that is repeated, or not of the graph");
	}
	const Kernel &k = *params->func->kernel;
	for (int i = 0; i < k.count; i++) node.values.emplace_back((char *)params->kernelParams[i], (char *)params->kernelParams[i] + k.sizes[i]);
	return *out = &g->nodes.emplace_back(move(node)), CUDA_SUCCESS;
}

/* Making, first launching and destroying an executable graph allocate or free on the card. */
CUresult cuGraphInstantiate(CUgraphExec *out, CUgraph g, unsigned long long flags) {
	WITH_GRAPH(graphs, g);
	if (flags) return call.refuse("with flags");
	TRY(call.synchronise(current));
	return executables.insert(*out = new CUgraphExec_st{g->nodes}), CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec g) {
	WITH_GRAPH(executables, g);
	TRY(call.synchronise(current));
	for (const CUgraphNode_st &node : g->nodes) TRY(own(call, node.params.func));
	return executables.erase(g), delete g, CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec g, CUstream s) {
	WITH_GRAPH(executables, g);
	if (!g->uploaded) TRY(call.synchronise(current));
	g->uploaded = true;
	for (set<size_t> done; done.size() < g->nodes.size();) {
		size_t at = g->nodes.size() - 1;
		while (done.count(at) || !includes(done.begin(), done.end(), g->nodes[at].after.begin(), g->nodes[at].after.end())) at--;
		done.insert(at);
		const CUDA_KERNEL_NODE_PARAMS &p = g->nodes[at].params;
		vector<void *> arguments;
		for (vector<char> &value : g->nodes[at].values) arguments.push_back(value.data());
		TRY(launch(call, {p.func, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ}}, p.sharedMemBytes, s, arguments.data()));
	}
	return CUDA_SUCCESS;
}
