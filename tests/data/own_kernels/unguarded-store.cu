// Every lane stores what only the first holds.
__global__ void k(const float* x, float* y) {
  __shared__ float w[4];
  float s = x[threadIdx.y * 8 + threadIdx.x];
  for (size_t o = 8 / 2; o > 0; o /= 2) s += __shfl_down_sync(0xffffffff, s, o);
  w[threadIdx.y] = s;
  __syncthreads();
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    float t = 0;
    for (size_t i = 0; i < 4; ++i) t += w[i];
    *y = t;
  }
}
