// Cooperative groups. Every member of a group receives the result of its reduction.

namespace cooperative_groups {
template <class T = void> using plus = __plus;
template <class T = void> using greater = __larger;
template <class T = void> using less = __smaller;
template <class T = void> using bit_and = __and;
template <class T = void> using bit_or = __or;
template <class T = void> using bit_xor = __xor;

// A block, or a tile whose size is known only at run time.
struct thread_group {
  unsigned members;
  bool is_block;
  unsigned size() { return members; }
  unsigned num_threads() { return members; }
  unsigned thread_rank() { return __rank % members; }
  void sync() { if (is_block) __syncthreads(); else __syncwarp(__segment(members)); }
};

struct thread_block {
  static unsigned size() { return __block_size; }
  static unsigned num_threads() { return __block_size; }
  static unsigned thread_rank() { return __rank; }
  static dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
  static dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
  static dim3 group_dim() { return {blockDim.x, blockDim.y, blockDim.z}; }
  static dim3 dim_threads() { return group_dim(); }
  static void sync() { __syncthreads(); }
  operator thread_group() { return {__block_size, true}; }
};

struct cluster_group {
  static unsigned num_blocks() { return __cluster_size; }
  static unsigned block_rank() { return blockIdx.x % __cluster_size; }
  static unsigned size() { return __cluster_size * __block_size; }
  static unsigned num_threads() { return size(); }
  static unsigned thread_rank() { return block_rank() * __block_size + __rank; }
  static dim3 dim_blocks() { return {__cluster_size, 1, 1}; }
  static dim3 block_index() { return {block_rank(), 0, 0}; }
  template <class T> static T* map_shared_rank(T* p, unsigned rank) { return __map_shared_rank(p, rank); }
  static void sync() { __barrier(__CLUSTER, __WHOLE, true, true); }
};

struct grid_group {
  static bool is_valid() { return true; }
  static size_t num_blocks() { return (size_t)gridDim.x * gridDim.y * gridDim.z; }
  static size_t block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + (size_t)gridDim.y * blockIdx.z); }
  static size_t num_clusters() { return num_blocks() / __cluster_size; }
  static size_t cluster_rank() { return block_rank() / __cluster_size; }
  static size_t size() { return num_blocks() * __block_size; }
  static size_t num_threads() { return size(); }
  static size_t thread_rank() { return block_rank() * __block_size + __rank; }
  static void sync() { __barrier(__GRID, __WHOLE, true, true); }
};

template <unsigned n> struct __tile {
  unsigned parent;  // the size of the group that it was cut from
  static constexpr unsigned size() { return n; }
  static constexpr unsigned num_threads() { return n; }
  static unsigned thread_rank() { return __rank % n; }
  unsigned meta_group_rank() { return __rank % parent / n; }
  unsigned meta_group_size() { return (parent + n - 1) / n; }
  static void sync() { if constexpr (n <= warpSize) __syncwarp(__segment(n)); else __barrier(__NAMED + __rank / n, n, false, true); }
  template <class T> static T shfl(T value, int source) {
    if constexpr (n <= warpSize) return __shfl_sync(lanes(), value, source, n);
    __shared__ T slots[1024 / n];
    if (thread_rank() == source) slots[__rank / n] = value;
    sync();
    value = slots[__rank / n];
    sync();
    return value;
  }
  template <class T> static T shfl_up(T value, int delta) { return __shfl_up_sync(lanes(), value, delta, n); }
  template <class T> static T shfl_down(T value, int delta) { return __shfl_down_sync(lanes(), value, delta, n); }
  template <class T> static T shfl_xor(T value, int bits) { return __shfl_xor_sync(lanes(), value, bits, n); }
  static int any(int predicate) { return __any_sync(lanes(), predicate); }
  static int all(int predicate) { return __all_sync(lanes(), predicate); }
  static auto ballot(int predicate) { return __ballot_sync(lanes(), predicate) >> (__lane_id() / n * n); }
  static unsigned long lanes() { static_assert(n <= warpSize); return __segment(n); }
  operator thread_group() { return {n, false}; }
};
template <unsigned n, class Parent = void> using thread_block_tile = __tile<n>;
template <unsigned n = 1024> struct block_tile_memory {};

struct coalesced_group {
  unsigned long mask;
  unsigned size() { return __popcll(mask); }
  unsigned num_threads() { return size(); }
  unsigned thread_rank() { return __popcll(mask & __lanemask_lt()); }
  unsigned long lanes() { return mask; }
  void sync() { __syncwarp(mask); }
  int any(int predicate) { return __any_sync(mask, predicate); }
  int all(int predicate) { return __all_sync(mask, predicate); }
  template <class T> T shfl(T value, unsigned rank) {
    return __shfl_sync(mask, value, rank < size() ? __nth_lane(mask, rank) : __lane_id());
  }
  template <class T> T shfl_up(T value, int delta) { return shfl(value, thread_rank() - delta); }
  template <class T> T shfl_down(T value, int delta) { return shfl(value, thread_rank() + delta); }
};

thread_block this_thread_block() { return {}; }
template <unsigned n> thread_block this_thread_block(block_tile_memory<n>&) { return {}; }
cluster_group this_cluster() { return {}; }
grid_group this_grid() { return {}; }
coalesced_group coalesced_threads() { return {__activemask()}; }
template <unsigned n, class Parent> __tile<n> tiled_partition(Parent parent) { return {parent.size()}; }
thread_group tiled_partition(thread_group, unsigned n) { return {n, false}; }
template <class Parent, class T> coalesced_group labeled_partition(Parent parent, T label) {
  return {__match_any_sync(parent.lanes(), label)};
}
template <class Parent> coalesced_group binary_partition(Parent parent, bool side) { return labeled_partition(parent, side); }
template <class Group> void sync(Group group) { group.sync(); }
template <class Group, class F> void invoke_one(Group group, F f) { if (group.thread_rank() == 0) f(); }
template <class Group> auto thread_rank(Group group) { return group.thread_rank(); }

template <unsigned n, class T, class Op> T reduce(__tile<n> tile, T given, Op op) {
  T total = __segment_total(given, op, n < warpSize ? n : warpSize);
  if constexpr (n > warpSize) {
    constexpr int warps = n / warpSize;
    __shared__ T totals[1024 / warpSize];
    if (__lane_id() == 0) totals[__rank / warpSize] = total;
    tile.sync();
    total = __segment_total(totals[__rank / n * warps + __rank % warps], op, warps);
    tile.sync();
  }
  __record(4, given, total);
  return total;
}

template <class Group, class T, class Op> T inclusive_scan(Group group, T value, Op op) {
  for (int distance = 1; distance < group.size(); distance *= 2) {
    T below = group.shfl_up(value, distance);
    if (group.thread_rank() >= distance) value = op(value, below);
  }
  return value;
}
template <class Group, class T> T inclusive_scan(Group group, T value) { return inclusive_scan(group, value, __plus()); }

template <class T, class Op> T reduce(coalesced_group group, T given, Op op) {
  T total;
  if (group.size() == warpSize) total = __segment_total(given, op, warpSize);
  else total = group.shfl(inclusive_scan(group, given, op), group.size() - 1);
  __record(4, given, total);
  return total;
}

template <class Group, class Target, class T, class Op> void reduce_update_async(Group group, Target target, T given, Op op) {
  constexpr char code = __code_of<Op>(0);
  static_assert(code == '+' || code == '>' || code == '<');
  const T total = reduce(group, given, op);
  const bool first = group.thread_rank() == 0;
  if (first && code == '+') target.fetch_add(total, cuda::memory_order_relaxed);
  if (first && code == '>') target.fetch_max(total, cuda::memory_order_relaxed);
  if (first && code == '<') target.fetch_min(total, cuda::memory_order_relaxed);
}
}
