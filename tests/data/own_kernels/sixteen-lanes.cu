// Warps of 16 lanes.
__global__ void k(const float* x, float* y) {
  __shared__ float sm[4][4];
  const int lane = threadIdx.x % warpSize, w = threadIdx.x / warpSize;
  for (int r = 0; r < 4; r++) {
    float v = x[r * 64 + threadIdx.x];
    for (int d = warpSize / 2; d; d >>= 1) v += __shfl_xor_sync(0xffffffff, v, d);
    if (!lane) sm[r][w] = v;
  }
  __syncthreads();
  if (threadIdx.x < 16) {
    float v = (&sm[0][0])[threadIdx.x];
    v += __shfl_xor_sync(0xffff, v, 2);
    v += __shfl_xor_sync(0xffff, v, 1);
    if (lane % 4 == 0) y[lane / 4] = v;
  }
}
