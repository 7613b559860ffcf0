// Restates the fault of https://github.com/apache/tvm/pull/12275
#define EXTENT 11

extern "C" __global__ void max_kernel0(const float* __restrict__ data, float* __restrict__ red) {
  float best = data[threadIdx.x];
  const unsigned live = __activemask();
  int delta = 8;
  do {
    float other = __shfl_down_sync(live, best, delta);
    best = fmaxf(best, other);
    delta >>= 1;
  } while (delta > 0);
  best = __shfl_sync(live, best, 0);
  if (threadIdx.x == 0) red[0] = best;
}
