// The last block to finish adds up the totals.
__device__ unsigned count = 0;
__device__ float part[4];
__global__ void k(const float* x, float* y) {
  __shared__ bool last;
  __shared__ float s[2];
  float v = tl::warp_reduce_sum(x[blockIdx.x * 64 + threadIdx.x]);
  s[threadIdx.x / 32] = v;
  __syncthreads();
  if (!threadIdx.x) {
    part[blockIdx.x] = s[0] + s[1];
    __threadfence();
    last = atomicInc(&count, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (last && threadIdx.x >= 32) {
    v = tl::warp_reduce_sum(threadIdx.x < 36 ? ((volatile float*)part)[threadIdx.x - 32] : 0.f);
    if (threadIdx.x == 32) {
      *y = v;
      count = 0;
    }
  }
}
