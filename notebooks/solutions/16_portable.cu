// Each thread sums a strided share, then a shared tree combines them. Nothing here depends on the warp size.
__global__ void reduce(const float* x, float* y) {
  __shared__ float part[128];
  const int t = threadIdx.x + blockDim.x * threadIdx.y;
  for (int row = 0; row < 3; ++row) {
    float v = 0.0f;
    for (int col = t; col < 200; col += 128) v += x[row * 200 + col];
    part[t] = v;
    __syncthreads();
    for (int stride = 64; stride > 0; stride /= 2) {
      if (t < stride) part[t] += part[t + stride];
      __syncthreads();
    }
    if (t == 0) y[row] = part[0];
  }
}
