/* cuBLAS's products. Any call may load code or allocate, and so wait for the whole card. */

#include "card.h"

namespace standin {

template <typename T>
static CUresult product(const char *name, CUstream s, bool transposed, int m, int n, int k, T alpha, CUdeviceptr a, int lda, CUdeviceptr b, int ldb, T beta, CUdeviceptr c, int ldc) {
	Call call(name, true);
	TRY(call.result);
	TRY(call.synchronise(current));
	if (transposed || alpha != 1 || beta != 0 || lda != m || ldb != k || ldc != m) return call.refuse("in a form that the stand-in lacks");
	char *x, *y, *z;
	if (!find(a, sizeof(T) * m * k, x) || !find(b, sizeof(T) * k * n, y) || !find(c, sizeof(T) * m * n, z)) return call.refuse("outside an allocation");
	return call.enqueue(s, [=] {
		for (long column = 0; column < n; column++)
			for (long row = 0; row < m; row++) {
				double sum = 0;
				for (long i = 0; i < k; i++) sum += (double)((T *)x)[i * m + row] * ((T *)y)[column * k + i];
				((T *)z)[column * m + row] = sum;
			}
	});
}

/* A handle is the stream that it was last given. */
static CUresult create(CUstream *&handle) { IN_CONTEXT; TRY(call.synchronise(current)); return handle = new CUstream{}, CUDA_SUCCESS; }
static CUresult destroy(CUstream *handle) { IN_CONTEXT; TRY(call.synchronise(current)); return delete handle, CUDA_SUCCESS; }

static int status(CUresult r) { return r == CUDA_SUCCESS ? 0 : r == CUDA_ERROR_OUT_OF_MEMORY ? 3 : 13; }

}

#define GEMM(name, T) \
	int name(CUstream *handle, int ta, int tb, int m, int n, int k, T *alpha, CUdeviceptr a, int lda, CUdeviceptr b, int ldb, T *beta, CUdeviceptr c, int ldc) { \
		return status(product(#name, *handle, ta || tb, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc)); \
	}

extern "C" {
int cublasCreate_v2(CUstream **handle) { return status(create(*handle)); }
int cublasDestroy_v2(CUstream *handle) { return status(destroy(handle)); }
int cublasSetStream_v2(CUstream *handle, CUstream s) { return *handle = s, 0; }
int cublasGetProperty(int type, int *value) { return lock_guard(state.lock), *value = type == 0 ? state.settings["cublas"] : 0, 0; }
const char *cublasGetStatusString(int) { return "the function failed to launch on the GPU"; }
GEMM(cublasSgemm_v2, float)
GEMM(cublasDgemm_v2, double)
}
