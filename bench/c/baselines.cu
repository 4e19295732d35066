/* What a CUDA programmer would write. The functions of CUDA's library are about as
   precise as kmath's: expf is within 2 ulps, logf within 1 and erfcf within 4. */

static __device__ float normal(float x) { return 0.5f * erfcf(x * -0.70710678f); }

extern "C" __global__ void black_scholes(int n, float rate, float vol, const float *__restrict__ spot,
		const float *__restrict__ strike, const float *__restrict__ years, float *__restrict__ call) {
	const int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i >= n) return;
	const float spread = vol * sqrtf(years[i]);
	const float d1 = (logf(spot[i] / strike[i]) + (rate + vol * vol / 2) * years[i]) / spread;
	call[i] = spot[i] * normal(d1) - strike[i] * expf(-rate * years[i]) * normal(d1 - spread);
}

/* One message to one actor: its state is on the card, and its reply goes to mapped memory. */
extern "C" __global__ void tally(long long message, long long *total, long long *reply) { *reply = *total += message + 1; }

extern "C" __global__ void saxpy(int n, float a, const float *__restrict__ x, float *__restrict__ y) {
	const int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void stencil(int width, int height, const float *__restrict__ in, float *__restrict__ out) {
	const int x = blockIdx.x * blockDim.x + threadIdx.x + 1, y = blockIdx.y * blockDim.y + threadIdx.y + 1, i = y * width + x;
	if (x < width - 1 && y < height - 1) out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}
