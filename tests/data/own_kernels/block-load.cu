// One storage for a load and a reduction.
__global__ void k(const float* x, float* y, int n) {
  using L = cub::BlockLoad<float, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using R = cub::BlockReduce<float, 64>;
  __shared__ union {
    L::TempStorage l;
    R::TempStorage r;
  } ts;
  float it[4];
  L(ts.l).Load(x, it, n, 0.f);
  __syncthreads();
  float s = R(ts.r).Sum(it);
  if (threadIdx.x == 0) y[0] = s;
}
