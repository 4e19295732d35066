/* cuBLAS's products. Any call may load code or allocate, and so wait for the whole card. */

#include <library_types.h>

#include <cmath>

#include "card.h"

namespace standin {

struct Half {
	unsigned short bits;
	operator double() const { return (bits >> 15 ? -1 : 1) * (bits & 0x7C00 ? ldexp(1024 | (bits & 1023), (bits >> 10 & 31) - 25) : ldexp(bits & 1023, -24)); } /* finite ones */
};

template <typename T, typename In = T>
static CUresult product(const char *name, CUstream s, bool other, int m, int n, int k, T alpha, CUdeviceptr a, int lda, CUdeviceptr b, int ldb, T beta, CUdeviceptr c, int ldc) {
	Call call(name, true);
	TRY(call.result);
	TRY(call.synchronise(current));
	if (other || alpha != 1 || beta != 0 || lda != m || ldb != k || ldc != m) return call.refuse("in a form that the stand-in lacks");
	char *x, *y, *z;
	if (!find(a, sizeof(In) * m * k, x) || !find(b, sizeof(In) * k * n, y) || !find(c, sizeof(T) * m * n, z)) return call.refuse("outside an allocation");
	return call.enqueue(s, [=] {
		for (long column = 0; column < n; column++)
			for (long row = 0; row < m; row++) {
				double sum = 0;
				for (long i = 0; i < k; i++) sum += (double)((In *)x)[i * m + row] * ((In *)y)[column * k + i];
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
int cublasGemmEx(CUstream *handle, int ta, int tb, int m, int n, int k, float *alpha, CUdeviceptr a, int a_type, int lda, CUdeviceptr b, int b_type, int ldb,
	float *beta, CUdeviceptr c, int c_type, int ldc, int compute, int algorithm) {
	const bool other = ta || tb || a_type != CUDA_R_16F || b_type != CUDA_R_16F || c_type != CUDA_R_32F || compute != 68 || algorithm != -1;
	return status(product<float, Half>("cublasGemmEx", *handle, other, m, n, k, *alpha, a, lda, b, ldb, *beta, c, ldc));
}
}
