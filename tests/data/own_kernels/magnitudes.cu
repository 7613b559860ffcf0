// Ways to take a magnitude.
__global__ void k(const float* x, float* y) {
  float m = 0.0f;
  for (int i = threadIdx.x; i < 64; i += 32) {
    float v = x[i];
    m = fmaxf(m, v < 0 ? -v : v);
  }
  m = tl::warp_reduce_max(m);
  *y = m;
}
