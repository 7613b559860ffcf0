// Distances 4, 2 and 1 stay within a row, and one lane of each row stores.
__global__ void reduce(const float* x, float* y) {
  const int t = threadIdx.x;
  float v = x[t];
  for (int d = 4; d > 0; d /= 2) v += __shfl_xor_sync(0xffffffff, v, d);
  if (t % 8 == 0) y[t / 8] = v;
}
