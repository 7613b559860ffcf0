// Every lane in the mask still shuffles, but drops what it read from a lane that is not there.
__global__ void reduce(const float* x, float* y) {
  const int t = threadIdx.x;
  float v = x[t];
  for (int d = 16; d > 0; d /= 2) {
    const float other = __shfl_down_sync(0xfffff, v, d);
    if (t + d < 20) v = fmaxf(v, other);
  }
  if (t == 0) y[0] = v;
}
