// What CUDA and the C library declare, as far as it can be written in CUDA. The simulator reads these files as
// it reads a kernel, but without the preprocessor. Names that start with __ and are not CUDA's are in intrinsics.py.

constexpr float INFINITY = __limit<float, 3>(), CUDART_INF_F = INFINITY, HUGE_VALF = INFINITY, NAN = INFINITY - INFINITY;
constexpr float FLT_MIN = __limit<float, 1>(), FLT_MAX = __limit<float, 2>(), FLT_EPSILON = __limit<float, 4>();
constexpr float CUDART_NAN_F = NAN, CUDART_MAX_NORMAL_F = FLT_MAX, __FLT_MAX__ = FLT_MAX, MAXFLOAT = FLT_MAX;
constexpr double DBL_MIN = __limit<double, 1>(), DBL_MAX = __limit<double, 2>(), DBL_EPSILON = __limit<double, 4>();
constexpr double CUDART_INF = INFINITY, HUGE_VAL = INFINITY;
constexpr double M_PI = 3.14159265358979323846, M_LOG2E = 1.4426950408889634074, M_SQRT1_2 = 0.70710678118654752440;
constexpr int INT_MAX = 0x7fffffff, INT_MIN = ~INT_MAX, INT32_MAX = INT_MAX, INT32_MIN = INT_MIN;
constexpr int SHRT_MAX = 32767, SHRT_MIN = -32768, INT16_MAX = SHRT_MAX, INT16_MIN = SHRT_MIN, USHRT_MAX = 65535;
constexpr int SCHAR_MAX = 127, SCHAR_MIN = -128, INT8_MAX = SCHAR_MAX, INT8_MIN = SCHAR_MIN, UCHAR_MAX = 255, CHAR_BIT = 8;
constexpr unsigned UINT_MAX = ~0u, UINT32_MAX = UINT_MAX;
constexpr long LONG_MAX = ~0ul >> 1, LLONG_MAX = LONG_MAX, INT64_MAX = LONG_MAX;
constexpr long LONG_MIN = ~LONG_MAX, LLONG_MIN = LONG_MIN, INT64_MIN = LONG_MIN;
constexpr unsigned long ULONG_MAX = ~0ul, ULLONG_MAX = ULONG_MAX, UINT64_MAX = ULONG_MAX, SIZE_MAX = ULONG_MAX;
constexpr half CUDART_INF_FP16 = INFINITY, CUDART_ZERO_FP16 = 0, CUDART_MAX_NORMAL_FP16 = 65504;
constexpr bfloat16 CUDART_INF_BF16 = INFINITY, CUDART_ZERO_BF16 = 0;

template <class T> T __ldg(const T* p) { return *p; }
template <class T> T __ldca(const T* p) { return *p; }
template <class T> T __ldcg(const T* p) { return *p; }
template <class T> T __ldcs(const T* p) { return *p; }
template <class T> T __ldlu(const T* p) { return *p; }
template <class T> T __ldcv(const T* p) { return *(volatile T*)p; }
template <class T> void __stwb(T* p, T value) { *p = value; }
template <class T> void __stcg(T* p, T value) { *p = value; }
template <class T> void __stcs(T* p, T value) { *p = value; }
template <class T> void __stwt(T* p, T value) { *p = value; }
template <class T> T __builtin_expect(T value, long) { return value; }
template <class T> T* __builtin_assume_aligned(T* p, long) { return p; }
float __builtin_inff() { return INFINITY; }
float __builtin_huge_valf() { return INFINITY; }

template <class T> void __copy_as(void* to, const void* from, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(T); ++i) ((T*)to)[i] = ((const T*)from)[i];
}
void memcpy(void* to, const void* from, const size_t bytes) {
  const size_t all = bytes | (size_t)to | (size_t)from;
  if (all % 4 == 0) __copy_as<int>(to, from, bytes);
  else if (all % 2 == 0) __copy_as<short>(to, from, bytes);
  else __copy_as<char>(to, from, bytes);
}
void memset(void* to, const int byte, const size_t bytes) {
  if ((bytes | (size_t)to) % 4 == 0) for (size_t i = 0; i < bytes / 4; ++i) ((int*)to)[i] = (byte & 255) * 0x01010101;
  else for (size_t i = 0; i < bytes; ++i) ((char*)to)[i] = byte;
}
void __builtin_memcpy(void* to, const void* from, const size_t bytes) { memcpy(to, from, bytes); }

// Pairs of 16-bit floats.
template <class P> float __low2float(P p) { return p.x; }
template <class P> float __high2float(P p) { return p.y; }
half __low2half(half2 p) { return p.x; }
half __high2half(half2 p) { return p.y; }
bfloat16 __low2bfloat16(bfloat162 p) { return p.x; }
bfloat16 __high2bfloat16(bfloat162 p) { return p.y; }
template <class P> P __lowhigh2highlow(P p) { return {p.y, p.x}; }
half2 __low2half2(half2 p) { return {p.x, p.x}; }
half2 __high2half2(half2 p) { return {p.y, p.y}; }
half2 __lows2half2(half2 p, half2 q) { return {p.x, q.x}; }
half2 __highs2half2(half2 p, half2 q) { return {p.y, q.y}; }
float2 __half22float2(half2 p) { return {p.x, p.y}; }
float2 __bfloat1622float2(bfloat162 p) { return {p.x, p.y}; }
half2 __float22half2_rn(float2 p) { return {p.x, p.y}; }
bfloat162 __float22bfloat162_rn(float2 p) { return {p.x, p.y}; }
half2 __floats2half2_rn(float x, float y) { return {x, y}; }
bfloat162 __floats2bfloat162_rn(float x, float y) { return {x, y}; }
half2 __halves2half2(half x, half y) { return {x, y}; }
bfloat162 __halves2bfloat162(bfloat16 x, bfloat16 y) { return {x, y}; }
half2 __float2half2_rn(float x) { return {x, x}; }
bfloat162 __float2bfloat162_rn(float x) { return {x, x}; }
half2 __half2half2(half x) { return {x, x}; }
bfloat162 __bfloat162bfloat162(bfloat16 x) { return {x, x}; }
int __double2loint(double x) { return ((int2*)&x)->x; }
int __double2hiint(double x) { return ((int2*)&x)->y; }
double __hiloint2double(int high, int low) { int2 words = {low, high}; return *(double*)&words; }

unsigned __byte_perm(unsigned low, unsigned high, const unsigned choice) {
  const uint2 words = {low, high};
  unsigned char bytes[4];
  for (int i = 0; i < 4; ++i) bytes[i] = ((unsigned char*)&words)[choice >> 4 * i & 7];
  return *(unsigned*)bytes;
}

int __dp4a(int a, int b, int total) {
  for (int i = 0; i < 4; ++i) total += ((char*)&a)[i] * ((char*)&b)[i];
  return total;
}

unsigned __lane_id() { return __rank % warpSize; }
unsigned long __lanemask_eq() { return 1ul << __lane_id(); }
unsigned long __lanemask_lt() { return __lanemask_eq() - 1; }
unsigned long __lanemask_le() { return __lanemask_lt() | __lanemask_eq(); }
unsigned long __lanemask_gt() { return ~__lanemask_le(); }
unsigned long __lanemask_ge() { return ~__lanemask_lt(); }
template <class M, class T> M __match_all_sync(M mask, T value, int* alike) {
  *alike = __match_any_sync(mask, value) == __ballot_sync(mask, true);
  return *alike ? mask : 0;
}

void __bar_sync(const int id, const int count) { __barrier(__barrier_id(id), count, true, true); }
void __bar_arrive(const int id, const int count) { __barrier(__barrier_id(id), count, true, false); }
void __barrier_sync_count(const int id, const int count) { __barrier(__barrier_id(id), count, false, true); }
void __barrier_sync(const int id) { __barrier_sync_count(id, __WHOLE); }

// Asynchronous copies. The target is undefined until the thread has waited for the copy's group.
struct __copy { int* to; const int* from; int words, group; };
thread_local __copy __copies[64];
thread_local int __issued, __landed, __groups;
void __pipeline_memcpy_async(void* to, const void* from, const size_t bytes) {
  assert(__issued - __landed < 64);
  int unfinished_copy;
  for (int i = 0; i < bytes / 4; ++i) ((int*)to)[i] = unfinished_copy;
  __copies[__issued++ % 64] = {(int*)to, (const int*)from, bytes / 4, __groups};
}
void __pipeline_commit() { ++__groups; }
void __pipeline_wait_prior(const int newest) {
  for (; __landed < __issued && __copies[__landed % 64].group < __groups - newest; ++__landed) {
    __copy copy = __copies[__landed % 64];
    for (int i = 0; i < copy.words; ++i) copy.to[i] = copy.from[i];
  }
}

// The mask of the `size` lanes, a power of two, among which the caller is. HIP wants only those that make the call.
unsigned long __segment(const unsigned size) {
  const unsigned long mask = ~0ul >> (64 - size) << (__rank % warpSize / size * size);
  if (__hip) return mask & __activemask();
  return mask;
}

// Every lane ends with the total of the lanes that differ from it in the bits from `first` down to `last`.
template <class T, class Op> T __butterfly(const unsigned long mask, T value, Op op, const int first, const int last) {
  for (int distance = first; distance >= last; distance /= 2) value = op(value, __shfl_xor_sync(mask, value, distance));
  return value;
}

int __syncthreads_count(int predicate) {
  __shared__ int votes;
  const unsigned long lanes = __ballot_sync(__segment(warpSize), predicate);
  const bool first = !(__ballot_sync(__segment(warpSize), true) & __lanemask_lt());  // any thread may have exited
  if (first) atomicExch(&votes, 0);
  __syncthreads();
  if (first) atomicAdd(&votes, __popcll(lanes));
  __syncthreads();
  const int count = votes;
  __syncthreads();
  return count;
}
int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }

// The operators that the libraries recognise. `__code` is that of the hardware reduction, if there is one.
struct __plus { static constexpr char __code = '+'; template <class A, class B> auto operator()(A a, B b) { return a + b; } };
struct __times { static constexpr char __code = '*'; template <class A, class B> auto operator()(A a, B b) { return a * b; } };
struct __larger { static constexpr char __code = '>'; template <class A, class B> auto operator()(A a, B b) { return max(a, b); } };
struct __smaller { static constexpr char __code = '<'; template <class A, class B> auto operator()(A a, B b) { return min(a, b); } };
struct __and { static constexpr char __code = '&'; template <class A, class B> auto operator()(A a, B b) { return a & b; } };
struct __or { static constexpr char __code = '|'; template <class A, class B> auto operator()(A a, B b) { return a | b; } };
struct __xor { static constexpr char __code = '^'; template <class A, class B> auto operator()(A a, B b) { return a ^ b; } };
template <class Op, char code = Op::__code> constexpr char __code_of(int) { return code; }
template <class Op> constexpr char __code_of(long) { return 0; }

namespace cutlass::arch {
struct NamedBarrier {  // the first 8 barriers are reserved
  static void sync(const int count, const int id) { __bar_sync(id + 8, count); }
  static void arrive(const int count, const int id) { __bar_arrive(id + 8, count); }
};
}
namespace c10 {}
namespace at {}

// The whole of an aligned segment of lanes, by the hardware reduction where the libraries use it.
template <class T, class Op> T __segment_total(T value, Op op, const int size) {
  constexpr char code = __code_of<Op>(0);
  const unsigned long mask = __segment(size);
  if constexpr (std::is_integral_v<T> && sizeof(T) <= 4 && __has_redux && code != 0 && code != '*') {
    if (size >= 16) {
      if (code == '+') return __reduce_add_sync(mask, value);
      if (code == '>') return __reduce_max_sync(mask, value);
      if (code == '<') return __reduce_min_sync(mask, value);
      if (code == '&') return __reduce_and_sync(mask, value);
      if (code == '|') return __reduce_or_sync(mask, value);
      return __reduce_xor_sync(mask, value);
    }
  }
  return __butterfly(mask, value, op, size / 2, 1);
}
