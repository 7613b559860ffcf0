// What TileLang's generated code calls. `__two_stage` is true from 0.1.16 on.

template <class T> unsigned __pack_half2(T x, T y) { half2 pair = {x, y}; return *(unsigned*)&pair; }
template <class T> unsigned __pack_nv_bfloat162(T x, T y) { bfloat162 pair = {x, y}; return *(unsigned*)&pair; }
template <class T> unsigned __pack_bfloat162(T x, T y) { return __pack_nv_bfloat162(x, y); }
template <class T> unsigned pack_b8x4(T a, T b, T c, T d) { uchar4 bytes = {a, b, c, d}; return *(unsigned*)&bytes; }
int make_int(char a, char b, char c, char d) { return pack_b8x4(a, b, c, d); }
unsigned make_uint(uchar a, uchar b, uchar c, uchar d) { return pack_b8x4(a, b, c, d); }

// Early releases pass the target by reference, and the values of a vector by pointer. The last argument is a memory order.
template <class T> T* __address(T* p) { return p; }
// The extra parameter makes this the worse match for a pointer.
template <class T, class = void> T* __address(T& object) { return &object; }
void __publish(const int order) { if (order >= 3) __threadfence(); }
template <class P, class V> void AtomicAdd(P&& p, V value, const int order = 0) { __publish(order); atomicAdd(__address(p), value); }
template <class P, class V> void AtomicMax(P&& p, V value, const int order = 0) { __publish(order); atomicMax(__address(p), value); }
template <class P, class V> void AtomicMin(P&& p, V value, const int order = 0) { __publish(order); atomicMin(__address(p), value); }
template <class P, class V> void AtomicOr(P&& p, V value, const int order = 0) { __publish(order); atomicOr(__address(p), value); }
template <class P, class V> auto AtomicAddRet(P&& p, V value, const int order = 0) { __publish(order); return atomicAdd(__address(p), value); }
template <int n, class T, class V> void __add_items(T* p, V* values, const int order) {
  static_assert(__kind<V>() != 's' || sizeof(V) == n * sizeof(T));
  using Item = std::conditional_t<__kind<V>() == 's', T, V>;
  for (int i = 0; i < n; ++i) AtomicAdd(p + i, ((Item*)values)[i], order);
}
template <class T, class V> void AtomicAddx2(T* p, V values, const int order = 0) { __add_items<2>(p, __address(values), order); }
template <class T, class V> void AtomicAddx4(T* p, V values, const int order = 0) { __add_items<4>(p, __address(values), order); }

namespace tl {
template <class P> uint1 to_uint1(P pair) { return *(uint1*)&pair; }
float2 __tl_cvt_bf16x2_to_f32x2(bfloat162 pair) { return {pair.x, pair.y}; }
template <class T> uint1 pack_half2(T x, T y) { return {__pack_half2(x, y)}; }
template <class P> P from_uint1(uint1 word) { return *(P*)&word; }
template <class T> T shfl_sync(unsigned mask, T value, int source) { return __shfl_sync(mask, value, source); }
template <class T> T shfl_up_sync(unsigned mask, T value, int delta) { return __shfl_up_sync(mask, value, delta); }
template <class T> T shfl_down_sync(unsigned mask, T value, int delta) { return __shfl_down_sync(mask, value, delta); }
template <class T> T shfl_xor_sync(unsigned mask, T value, int bits) { return __shfl_xor_sync(mask, value, bits); }
template <class T> T shfl_xor(T value, int bits) { return __shfl_xor(value, bits); }
template <class T> T load_global_256(const T* p) { return *p; }
template <class T> void store_global_256(T* p, T value) { *p = value; }
uint load_global_32(const void* p) { return *(uint*)p; }
void store_global_32(void* p, uint value) { *(uint*)p = value; }
uint2 load_global_64(const void* p) { return *(uint2*)p; }
void store_global_64(void* p, uint2 value) { *(uint2*)p = value; }
uint4 load_global_128(const void* p) { return *(uint4*)p; }
void store_global_128(void* p, uint4 value) { *(uint4*)p = value; }

template <int bytes> void cp_async_gs(void* to, const void* from) { __pipeline_memcpy_async(to, from, bytes); }
template <int bytes> void cp_async_gs_conditional(void* to, const void* from, bool wanted) {
  if (wanted) cp_async_gs<bytes>(to, from);
  else for (int i = 0; i < bytes / 4; ++i) ((int*)to)[i] = 0;
}
void cp_async_commit() { __pipeline_commit(); }
template <int newest> void cp_async_wait() { __pipeline_wait_prior(newest); }

int get_lane_idx(int size = warpSize) { return __rank % size; }
int get_warp_idx(int size = warpSize) { return __rank / size; }
int get_warp_idx_sync(int size = warpSize) { return __rank / size; }
int get_warp_group_idx(int size = warpSize, int warps = 4) { return __rank / (size * warps); }
template <int n> bool tl_shuffle_elect() { return __rank % (n ? (n + 31) / 32 * 32 : __block_size) == 0; }
template <int registers> void warpgroup_reg_alloc() {}
template <int registers> void warpgroup_reg_dealloc() {}
void __named_barrier_arrive(const int id, const int count) { __bar_arrive(id, count); }
void __sync_thread_partial(const int id, const int count) { __bar_sync(id, count); }
template <int id, int count> void __sync_thread_partial() { __bar_sync(id, count); }
template <int id, int count> void __named_barrier_arrive() { __bar_arrive(id, count); }

using SumOp = __plus;
using MaxOp = __larger;
using MinOp = __smaller;
using MaxOpNan = __larger;
using MinOpNan = __smaller;
using BitAndOp = __and;
using BitOrOp = __or;
using BitXorOp = __xor;
template <class P, class Op> struct __packed {
  uint1 operator()(uint1 a, uint1 b) { return to_uint1(Op()(from_uint1<P>(a), from_uint1<P>(b))); }
};
using SumOp_f32x2 = __plus;
using MaxOp_f32x2 = __larger;
using MinOp_f32x2 = __smaller;
using SumOp_fp16x2 = __packed<half2, __plus>;
using MaxOp_fp16x2 = __packed<half2, __larger>;
using MinOp_fp16x2 = __packed<half2, __smaller>;
using MaxOpNan_fp16x2 = MaxOp_fp16x2;
using MinOpNan_fp16x2 = MinOp_fp16x2;
using SumOp_bf16x2 = __packed<bfloat162, __plus>;
using MaxOp_bf16x2 = __packed<bfloat162, __larger>;
using MinOp_bf16x2 = __packed<bfloat162, __smaller>;
using MaxOpNan_bf16x2 = MaxOp_bf16x2;
using MinOpNan_bf16x2 = MinOp_bf16x2;

template <class T, class Op> T warp_reduce(T given, Op op) {
  T total = __segment_total(given, op, warpSize);
  __record(1, given, total);
  return total;
}
template <class T> T warp_reduce_sum(T value) { return warp_reduce(value, SumOp()); }
template <class T> T warp_reduce_max(T value) { return warp_reduce(value, MaxOp()); }
template <class T> T warp_reduce_min(T value) { return warp_reduce(value, MinOp()); }
template <class T> T warp_reduce_bitand(T value) { return warp_reduce(value, BitAndOp()); }
template <class T> T warp_reduce_bitor(T value) { return warp_reduce(value, BitOrOp()); }

// The middle axis of a shared tile of shape (outputs / tail, extent, tail). The warps take the outputs in turn.
template <class Op, int threads, bool magnitudes, bool accumulate> struct SharedReduceWarp {
  template <class T, class I> static void run(const T* tile, T* totals, int outputs, int extent, int tail, I identity) {
    for (int k = threadIdx.x / warpSize; k < outputs; k += threads / warpSize) {
      const T* column = tile + k / tail * extent * tail + k % tail;
      T total = identity;
      for (int i = __lane_id(); i < extent; i += warpSize) total = Op()(total, magnitudes ? abs(column[i * tail]) : column[i * tail]);
      for (int distance = warpSize / 2; distance; distance /= 2) total = Op()(total, __shfl_down_sync(__activemask(), total, distance));
      if (__lane_id() == 0) totals[k] = accumulate ? Op()(totals[k], total) : total;
    }
  }
};

struct SyncThreadsBarrier { static void meet(int) { __syncthreads(); } };
template <int count> struct NamedBarrier { static void meet(const int id) { __sync_thread_partial(id, count); } };

// Before there were barrier types, the fifth argument was the count for run_hopper's named barrier.
template <class Op, int threads, int scale, int offset = 0, class Barrier = SyncThreadsBarrier, int batch = 1, int stride = 0>
struct AllReduce {
  static constexpr bool counted = __kind<Barrier>() == 'n';

  template <class T> static T run(T x, T* slots = nullptr) {
    if constexpr (counted) reduce<SyncThreadsBarrier, 1>(&x, slots);
    else reduce<Barrier, 1>(&x, slots);
    return x;
  }
  template <class T> static T run_hopper(T x, T* slots = nullptr) {
    if constexpr (counted) reduce<NamedBarrier<Barrier>, 1>(&x, slots);
    else reduce<NamedBarrier<threads>, 1>(&x, slots);
    return x;
  }
  template <class T> static void run_batch(T* x, T* slots = nullptr) { reduce<Barrier, batch>(x, slots); }

  template <class B, int n, class T> static void reduce(T* x, T* slots) {
    T given[n];
    for (int i = 0; i < n; ++i) given[i] = x[i];
    if constexpr (threads == scale) {
    } else if constexpr (!__two_stage) {
      butterfly<B, n>(x, slots);
    } else if constexpr (threads > warpSize) {
      two_stages<B, n>(x, slots);
    } else {
      for (int i = 0; i < n; ++i) x[i] = in_warp<threads>(x[i]);
    }
    for (int i = 0; i < n; ++i) __record(0, given[i], x[i]);
  }

  // One butterfly, whose steps between warps go through shared memory.
  template <class B, int n, class T> static void butterfly(T* x, T* slots) {
    const int me = threadIdx.x - offset;
    int distance = threads / 2;
    for (; distance >= warpSize && distance >= scale; distance /= 2) {
      B::meet(1);
      for (int i = 0; i < n; ++i) slots[me + i * stride] = x[i];
      B::meet(2);
      for (int i = 0; i < n; ++i) x[i] = Op()(x[i], slots[(me ^ distance) + i * stride]);
    }
    for (int i = 0; i < n; ++i) x[i] = __butterfly(__segment(warpSize), x[i], Op(), distance, scale);
  }

  template <int width, class T> static T in_warp(T value) {
    if constexpr (width == warpSize && scale == 1 && offset % warpSize == 0) return __segment_total(value, Op(), width);
    return __butterfly(__segment(warpSize), value, Op(), width / 2, scale);
  }

  // Each warp reduces on its own. Then each of the first `lanes` lanes of a group folds a run of the warps' partial
  // results, `step` slots apart, and those lanes finish with a butterfly.
  template <class B, int n, class T> static void two_stages(T* x, T* slots) {
    constexpr int step = max(scale, warpSize), partials = threads / step;
    constexpr int lanes = min(partials, step / scale), run = partials / lanes;
    const int me = threadIdx.x - offset;
    const int first = (me & ~(threads - step)) + (me % warpSize / scale & (lanes - 1)) * run * step;
    B::meet(1);
    for (int i = 0; i < n; ++i) slots[me + i * stride] = in_warp<warpSize>(x[i]);
    B::meet(2);
    for (int i = 0; i < n; ++i) {
      T total = slots[first + i * stride];
      for (int k = 1; k < run; ++k) total = Op()(total, slots[first + k * step + i * stride]);
      x[i] = in_warp<lanes * scale>(total);
    }
  }
};
}
