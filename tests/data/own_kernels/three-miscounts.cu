// Each output is wrong in another way.
__global__ void k(const int* x, int* y) {
  for (int r = 0; r < 3; r++) {
    int v = x[r * 32 + threadIdx.x];
    if (threadIdx.x == 0) v = r == 0 ? 0 : r == 1 ? v + v : v + x[0];
    y[r] = __reduce_add_sync(~0u, v);
  }
}
