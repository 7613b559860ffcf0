// Threads past the end hold nothing.
struct MinOp {
  template <typename T>
  __host__ __device__ __forceinline__ T operator()(const T& a, const T& b) const {
    return (b < a) ? b : a;
  }
};
__global__ void k(const double* x, double* y, int n) {
  using BR = cub::BlockReduce<double, 128, cub::BLOCK_REDUCE_RAKING>;
  __shared__ union {
    typename BR::TempStorage r;
    double b;
  } u;
  double v;
  if (threadIdx.x < n) v = x[threadIdx.x];
  double m = BR(u.r).Reduce(v, MinOp(), n);
  __syncthreads();
  if (!threadIdx.x) u.b = m;
  __syncthreads();
  if (threadIdx.x == 77) *y = u.b;
}
