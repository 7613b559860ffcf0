// volatile orders nothing between lanes. The guard parts the writers from the cells that are read in the same step.
__global__ void reduce(const float* x, float* y) {
  __shared__ float part[64];
  const int t = threadIdx.x;
  part[t] = x[t];
  part[t + 32] = x[t + 32];
  for (int d = 32; d > 0; d /= 2) {
    __syncwarp();
    if (t < d) part[t] += part[t + d];
  }
  if (t == 0) y[0] = part[0];
}
