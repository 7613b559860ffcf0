// The barrier orders the stores before the loads. It stands outside both guards, so that every thread reaches it.
__global__ void reduce(const float* x, float* y) {
  __shared__ float totals[4];
  const int t = threadIdx.x;
  float v = x[t];
  for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(0xffffffff, v, d);
  if (t % 32 == 0) totals[t / 32] = v;
  __syncthreads();
  if (t == 0) y[0] = totals[0] + totals[1] + totals[2] + totals[3];
}
