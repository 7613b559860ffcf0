// A select that takes the negative magnitude.
__global__ void k(const int* x, int* y) {
  int a = x[threadIdx.x], b = 1;
  *y = __reduce_max_sync(~0u, a > 0 ? -a : a);
}
