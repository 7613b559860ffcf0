// A logical warp of odd size goes through its storage.
#include <cub/warp/warp_reduce.cuh>
__global__ void k(const int* x, int* y) {
  typedef cub::WarpReduce<int, 7> WR;
  __shared__ typename WR::TempStorage ts[2];
  int w = threadIdx.x >> 5, l = threadIdx.x & 31;
  if (l < 7) {
    int a = WR(ts[w]).Sum(x[w * 7 + l]);
    if (l == 0) y[w] = a;
  }
}
