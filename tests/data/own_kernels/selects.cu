// Maxima and minima written with comparisons, and other operators.
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define AT(r, c) ((r)*(cols)-(0)+(c))

__global__ void if_greater(const float* x, float* y, int cols) {
  float m = -INFINITY;
  for (int c = threadIdx.x; c < cols; c += 32) if (x[AT(blockIdx.x, c)] > m) m = x[AT(blockIdx.x, c)];
  for (int d = 16; d > 0; d >>= 1) {
    float other = __shfl_down_sync(0xffffffff, m, d);
    if (other > m) m = other;
  }
  if (threadIdx.x == 0) y[blockIdx.x] = m;
}

__global__ void shared_min(const int* x, int* y) {
  __shared__ int s[64];
  const int t = threadIdx.x;
  s[t] = x[t];
  __syncthreads();
  for (int k = 32; k > 0; k /= 2) {
    if (t < k && s[t + k] < s[t]) s[t] = s[t + k];
    __syncthreads();
  }
  if (!t) y[0] = s[0];
}

struct Best { float value; int index; };
__device__ Best better(Best a, Best b) {
  if (a.value > b.value || (a.value == b.value && a.index < b.index)) return a;
  return b;
}
__global__ void arg_max(const float* x, float* y, int* where) {
  Best best{x[threadIdx.x], (int)threadIdx.x};
  for (int d = 16; d > 0; d >>= 1)
    best = better(best, {__shfl_xor_sync(~0u, best.value, d), __shfl_xor_sync(~0u, best.index, d)});
  auto [value, index] = best;
  if (threadIdx.x == 0) { *y = value; *where = index; }
}

__global__ void largest_magnitude(const float* x, float* y) {
  float amax = 0.0f;
  for (int i = threadIdx.x; i < 96; i += 32) amax = MAX(amax, fabsf(x[i]));
  for (int d = 16; d > 0; d >>= 1) amax = fmaxf(amax, __shfl_xor_sync(~0u, amax, d));
  *y = amax;
}

__device__ float atomic_max(float* address, float value) {
  int* bits = (int*)address;
  int old = *bits, assumed;
  do {
    assumed = old;
    old = atomicCAS(bits, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (assumed != old);
  return __int_as_float(old);
}
__global__ void by_compare_and_swap(const float* x, float* y) {
  float v = x[blockIdx.x * 32 + threadIdx.x];
  for (int d = 16; d > 0; d >>= 1) v = max(v, __shfl_xor_sync(~0u, v, d));
  if (threadIdx.x == 0) atomic_max(y, v);
}

enum class Kind { Product, Bits };
template <Kind kind, class T> __device__ T apply(T a, T b) {
  switch (kind) {
    case Kind::Product: return a * b;
    default: break;
  }
  return a ^ b;
}
template <Kind kind> __global__ void chosen(const unsigned long long* x, unsigned long long* y) {
  auto v = x[threadIdx.x];
  for (int d : {1, 2, 4, 8, 16}) v = apply<kind>(v, __shfl_xor_sync(~0u, v, d));
  if (threadIdx.x == 31) y[0] = v;
}

__global__ void both_at_once(const float* x, float* y, float* top) {
  float sum = 0, m = -1e30f;
  for (int i = 0; i < 16; i++) {
    float v = x[threadIdx.x * 16 + i];
    if (v >= m) m = v;
    sum = fmaf(v, i < 16 && threadIdx.x >> 10 < (1), sum);
  }
  y[threadIdx.x] = sum;
  top[threadIdx.x] = m;
}
