// Each half of the block has its own barrier.
__device__ __forceinline__ void bar(int id) { asm volatile("bar.sync %0, %1;" : : "r"(id), "n"(128) : "memory"); }
__global__ void k(const float* x, float* y) {
  __shared__ float s[2][128];
  int g = threadIdx.x / 128, t = threadIdx.x % 128;
  s[g][t] = x[threadIdx.x];
  for (int d = 64; d; d /= 2) {
    bar(g + 1);
    if (t < d) s[g][t] += s[g][t + d];
  }
  if (!t) y[g] = s[g][0];
}
