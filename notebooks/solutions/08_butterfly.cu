// Each step must read at a new distance. At distance 1 every time, two elements are counted 16 times each.
__global__ void reduce(const float* x, float* y) {
  float v = x[threadIdx.x];
  for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);
  if (threadIdx.x == 0) y[0] = v;
}
