// The baselines of cuda/sort and cuda/reduce, as a program: cub sort|reduce N.
//
// For each line that it reads, it runs the job and prints the nanoseconds that
// took, from the call to its end by the host's clock, and a digest of the result.
// Scratch memory is allocated beforehand.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>

static void must(cudaError_t e) {
	if (e == cudaSuccess) return;
	fprintf(stderr, "%s\n", cudaGetErrorString(e));
	exit(1);
}

template <typename T> static T *on_card(size_t n) {
	T *p;
	must(cudaMalloc(&p, n * sizeof(T)));
	return p;
}

// The same as scrambled in cuda_std.go.
static unsigned scrambled(unsigned long long i) {
	i = (i + 1) * 0x9e3779b97f4a7c15ull;
	i = (i ^ i >> 30) * 0xbf58476d1ce4e5b9ull;
	return (i ^ i >> 27) * 0x94d049bb133111ebull >> 32;
}

template <typename Job, typename Digest> static void serve(Job job, Digest digest) {
	size_t bytes = 0;
	must(job(nullptr, bytes));
	void *scratch = on_card<char>(bytes);
	for (char line[16]; fgets(line, sizeof line, stdin);) {
		const int repeats = 10;
		const auto start = std::chrono::steady_clock::now();
		for (int i = 0; i < repeats; i++) {
			must(job(scratch, bytes));
			must(cudaDeviceSynchronize());
		}
		const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
		printf("%f %llu\n", took.count() / repeats, line[0] == 'd' ? digest() : 0ull);
		fflush(stdout);
	}
}

int main(int, char **argv) {
	const int n = atoi(argv[2]);
	if (!strcmp(argv[1], "sort")) {
		std::vector<unsigned> host(n);
		for (int i = 0; i < n; i++) host[i] = scrambled(i);
		unsigned *keys = on_card<unsigned>(n), *sorted = on_card<unsigned>(n);
		must(cudaMemcpy(keys, host.data(), 4ull * n, cudaMemcpyHostToDevice));
		serve([&](void *scratch, size_t &bytes) { return cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, sorted, n); }, [&] {
			must(cudaMemcpy(host.data(), sorted, 4ull * n, cudaMemcpyDeviceToHost));
			unsigned long long digest = 0;
			for (unsigned key : host) digest = digest * 31 + key;
			return digest;
		});
		return 0;
	}
	std::vector<float> host(n);
	for (int i = 0; i < n; i++) host[i] = scrambled(i) % 32 == 0;
	float *x = on_card<float>(n), *sum = on_card<float>(1);
	must(cudaMemcpy(x, host.data(), 4ull * n, cudaMemcpyHostToDevice));
	serve([&](void *scratch, size_t &bytes) { return cub::DeviceReduce::Sum(scratch, bytes, x, sum, n); }, [&] {
		must(cudaMemcpy(host.data(), sum, 4, cudaMemcpyDeviceToHost));
		return (unsigned long long)host[0];
	});
}
