// Ways to pad a max.
__global__ void k(const float* x, float* y) {
  float v = threadIdx.x < 20 ? x[threadIdx.x] : FLT_MIN;
  for (int d = 16; d; d /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, d));
  if (threadIdx.x == 0) *y = v;
}
