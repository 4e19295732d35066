// What a shader's author would write, with no checks. GLSL has no erfc, so it takes Abramowitz and
// Stegun's 7.1.26, which is within 1.5e-7. That, exp and log are less precise than kmath's.
#version 460
#extension GL_EXT_buffer_reference : require

layout(local_size_x = GROUP) in;
layout(buffer_reference, std430) restrict buffer Floats { float at[]; };
layout(buffer_reference, std430) restrict buffer Job { Floats spot, strike, years, call; float rate, vol; uint count; };
layout(push_constant) uniform Root { Job job; };

#ifdef COUNT
void main() { job.count++; }
#else
float normal(float x) {
	float z = abs(x) * 0.70710678, t = 1 / (1 + 0.3275911 * z);
	float tail = 0.5 * t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))) * exp(-z * z);
	return x < 0 ? tail : 1 - tail;
}

void main() {
	uint i = gl_GlobalInvocationID.x;
	float spot = job.spot.at[i], strike = job.strike.at[i], years = job.years.at[i], rate = job.rate, vol = job.vol;
	float spread = vol * sqrt(years);
	float d1 = (log(spot / strike) + (rate + vol * vol / 2) * years) / spread;
	job.call.at[i] = spot * normal(d1) - strike * exp(-rate * years) * normal(d1 - spread);
}
#endif
