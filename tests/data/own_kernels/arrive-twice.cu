// Producers and a consumer reuse a buffer.
#define BAR_SYNC(id, n) asm volatile("bar.sync " #id ", " #n ";" ::: "memory")
__device__ inline void arrive(int id, int n) { asm volatile("barrier.cta.arrive.aligned %0, %1;\n" ::"r"(id), "r"(n)); }
__global__ void k(const float* x, float* y) {
  __shared__ float s[64];
  int t = threadIdx.x;
  for (int r = 0; r < 2; r++)
    if (t < 64) {
      if (r) BAR_SYNC(2, 96);
      s[t] = x[r * 64 + t];
      arrive(1, 96);
    } else {
      BAR_SYNC(1, 96);
      float v = s[t - 64] + s[t - 32];
      if (!r) arrive(2, 96);
      for (int d = 1; d < 32; d += d) v += __shfl_xor_sync(-1, v, d);
      if (t == 95) y[r] = v;
    }
}
