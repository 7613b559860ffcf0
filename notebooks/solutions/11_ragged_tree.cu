// Halving loses nothing if it starts from a power of two. The guard keeps the first step inside the array.
__global__ void reduce(const float* x, float* y) {
  __shared__ float part[96];
  const int t = threadIdx.x;
  part[t] = x[t];
  __syncthreads();
  for (int stride = 64; stride > 0; stride /= 2) {
    if (t < stride && t + stride < 96) part[t] += part[t + stride];
    __syncthreads();
  }
  if (t == 0) y[0] = part[0];
}
