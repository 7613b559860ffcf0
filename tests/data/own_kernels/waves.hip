#include <hip/hip_runtime.h>
#include <hip/hip_cooperative_groups.h>
#include <hipcub/hipcub.hpp>

template <unsigned BlockSize> __global__ __launch_bounds__(BlockSize) void wave_sum(const float* front, float* back) {
  __shared__ float shared[BlockSize / warpSize];
  const uint32_t tid = hipThreadIdx_x, wid = tid / warpSize, lid = __lane_id();
  float res = front[tid];
  for (int delta = warpSize / 2; delta != 0; delta /= 2) res += __shfl_down(res, delta);
  if (lid == 0) shared[wid] = res;
  __syncthreads();
  if (tid == 0) {
    for (unsigned w = 1; w < BlockSize / warpSize; ++w) res += shared[w];
    back[0] = res;
  }
}

__global__ void first_lanes(const int* in, int* out) {
  const unsigned long long mask = __ballot(threadIdx.x < 16);
  if (threadIdx.x < 16) {
    int v = in[threadIdx.x];
    for (int d = 8; d; d >>= 1) v += __shfl_xor_sync(mask, v, d);
    out[0] = v;
  }
}

__global__ void with_hipcub(const float* in, float* out) {
  __shared__ hipcub::BlockReduce<float, 96>::TempStorage storage;
  float total = hipcub::BlockReduce<float, 96>(storage).Sum(in[threadIdx.x]);
  if (threadIdx.x == 0) *out = total;
}
