/* The kernels of cpu_kernels.go as plain C loops, with no checks. */

#include <math.h>

/* The flags have -fno-builtin, which would make a call of each square root. */
#define sqrtf __builtin_sqrtf

static void saxpy(long n, const float *scale, const float *restrict x, float *restrict y) {
	const float a = *scale;
	for (long i = 0; i < n; i++) y[i] += a * x[i];
}

static float normal(float x) { return 0.5f * erfcf(x * (float)-M_SQRT1_2); }

static void black_scholes(long n, const float *market, const float *restrict spot, const float *restrict strike,
                   const float *restrict years, float *restrict call) {
	const float rate = market[0], vol = market[1];
	for (long i = 0; i < n; i++) {
		const float spread = vol * sqrtf(years[i]);
		const float d1 = (logf(spot[i] / strike[i]) + (rate + vol * vol / 2) * years[i]) / spread;
		call[i] = spot[i] * normal(d1) - strike[i] * expf(-rate * years[i]) * normal(d1 - spread);
	}
}

static void mandelbrot(long side, const float *pixel, long limit, int *restrict counts) {
	const float step = *pixel;
	for (long row = 0; row < side; row++)
		for (long column = 0; column < side; column++) {
			const float cx = column * step - 2, cy = row * step - 1.25f;
			float x = 0, y = 0;
			int n = 0;
			for (; n < limit && x * x + y * y <= 4; n++) {
				const float next = x * x - y * y + cx;
				y = 2 * x * y + cy;
				x = next;
			}
			counts[row * side + column] = n;
		}
}

typedef struct { float x, y, z, mass; } body;
typedef struct { float x, y, z; } force;

static void nbody(long n, const body *restrict bodies, force *restrict forces) {
	for (long i = 0; i < n; i++) {
		force f = {0, 0, 0};
		for (long j = 0; j < n; j++) {
			const float dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y, dz = bodies[j].z - bodies[i].z;
			const float square = dx * dx + dy * dy + dz * dz + 0.01f;
			const float pull = bodies[j].mass / (square * sqrtf(square));
			f.x += dx * pull, f.y += dy * pull, f.z += dz * pull;
		}
		forces[i] = f;
	}
}

static void stencil(long width, long height, const float *restrict in, float *restrict out) {
	for (long y = 1; y < height - 1; y++)
		for (long i = y * width + 1; i < (y + 1) * width - 1; i++)
			out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

/* Device cpu loads this file as a kernel. Its one launch hands over the loops, in the order of cLoopNames. */
typedef struct { long size[3]; void ***first_slice; } launch;

int granary_run(const launch *l) {
	void **loops = *l->first_slice;
	loops[0] = saxpy, loops[1] = black_scholes, loops[2] = mandelbrot, loops[3] = nbody, loops[4] = stencil;
	return 0;
}
