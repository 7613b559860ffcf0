// One block hands its total to another.
__device__ float part;
__device__ int ready, other;
__global__ void k(const float* x, float* y) {
  float v = x[blockIdx.x * 32 + threadIdx.x];
  for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);
  if (threadIdx.x) return;
  if (blockIdx.x == 0) {
    part = v;
    __threadfence();
    atomicExch(&ready, 1);
  } else {
    while (atomicAdd(&ready, 0) == 0) {
    }
    __threadfence();
    *y = v + part;
  }
}
