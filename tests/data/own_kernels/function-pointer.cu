// The operator is a function pointer.
#define VLLM_SHFL_XOR_SYNC(var, lane_mask) __shfl_xor_sync(uint32_t(-1), var, lane_mask)
namespace vllm {
namespace detail {
template <typename T>
__inline__ __device__ T _sum(T a, T b) {
  return a + b;
}
}  // namespace detail
template <typename T>
using ReduceFnType = T (*)(T, T);
static constexpr int _nextPow2(unsigned int num) {
  if (num <= 1) return num;
  return 1 << (CHAR_BIT * sizeof(num) - __builtin_clz(num - 1));
}
template <typename T, int numLanes = 32>
__inline__ __device__ T warpReduce(T val, ReduceFnType<T> fn) {
  static_assert(numLanes > 0 && (numLanes & (numLanes - 1)) == 0, "x");
  for (int mask = numLanes >> 1; mask > 0; mask >>= 1) val = fn(val, VLLM_SHFL_XOR_SYNC(val, mask));
  return val;
}
template <typename T, int maxBlockSize = 1024>
__inline__ __device__ T blockReduce(T val, ReduceFnType<T> fn) {
  if constexpr (maxBlockSize > 32) {
    val = warpReduce<T>(val, fn);
    constexpr int maxActiveLanes = (maxBlockSize + 31) / 32;
    static __shared__ T shared[maxActiveLanes];
    int lane = threadIdx.x % 32;
    int wid = threadIdx.x / 32;
    if (lane == 0) shared[wid] = val;
    __syncthreads();
    val = (threadIdx.x < blockDim.x / float(32)) ? shared[lane] : (T)(0.0f);
    val = warpReduce<T, _nextPow2(maxActiveLanes)>(val, fn);
  }
  return val;
}
__global__ void k(float* y, const c10::BFloat16* x, const int n) {
  float v = 0;
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x) v += (float)x[blockIdx.x * n + i];
  v = blockReduce<float>(v, detail::_sum<float>);
  if (threadIdx.x == 0) y[blockIdx.x] = v;
}
}  // namespace vllm
