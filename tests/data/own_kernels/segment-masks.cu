// Warp barriers over segments of eight lanes.
__global__ void k(const double* x, double* y) {
  __shared__ double s[32];
  const int width = 8, id = threadIdx.y * blockDim.x + threadIdx.x;
  double* r = s + id;
  *r = x[id];
  unsigned mask = width == 32 ? 0xffffffff : ((1 << width) - 1) << (id / width) * width;
  __syncwarp(mask);
  for (int d = 1; d < width; d *= 2) {
    if ((id % width) % (2 * d) == 0) *r += *(r + d);
    __syncwarp(mask);
  }
  if (id % width == 0) y[id / width] = *r;
}
