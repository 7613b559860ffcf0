// Restates the fault of https://github.com/triton-lang/triton/pull/1913
constexpr int kLength = 32;
constexpr int kPerLane = 4;
constexpr int kLanes = 32;

__host__ __device__ constexpr int smaller(int a, int b) { return a < b ? a : b; }

__global__ void vector_sum(const float* __restrict__ src, float* __restrict__ dst) {
  const int first = (threadIdx.x * kPerLane) % kLength;
  const float4 v = *reinterpret_cast<const float4*>(src + first);
  float acc = (v.x + v.y) + (v.z + v.w);

  constexpr int span = smaller(kLanes, kLength);
#pragma unroll
  for (int step = span / 2; step > 0; step >>= 1) {
    acc += __shfl_xor_sync(0xffffffffu, acc, step);
  }
  if (threadIdx.x == 0) *dst = acc;
}
