// CUB's reductions, in the order in which CCCL 3.1 combines. Only the first thread of a group is promised the result.

constexpr int CUB_PTX_WARP_THREADS = warpSize;

namespace cub {
using Sum = __plus;
using Max = __larger;
using Min = __smaller;
enum BlockReduceAlgorithm {
  BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS, BLOCK_REDUCE_WARP_REDUCTIONS_NONDETERMINISTIC
};
enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT, BLOCK_LOAD_STRIPED, BLOCK_LOAD_VECTORIZE, BLOCK_LOAD_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE
};
template <class K, class V> struct KeyValuePair { K key; V value; };
struct ArgMax { template <class P> P operator()(P a, P b) { return b.value > a.value || (b.value == a.value && b.key < a.key) ? b : a; } };
struct ArgMin { template <class P> P operator()(P a, P b) { return b.value < a.value || (b.value == a.value && b.key < a.key) ? b : a; } };
unsigned LaneId() { return __lane_id(); }
unsigned WarpId() { return __rank / warpSize; }
void CTA_SYNC() { __syncthreads(); }

template <int n, class T> T ShuffleIndex(T value, int source, unsigned mask) { return __shfl_sync(mask, value, source, n); }
template <int n, class T> T ShuffleDown(T value, int delta, int last, unsigned mask) {
  return __shfl_down_sync(mask, value, __lane_id() % n + delta <= last ? delta : 0, n);
}

// Loads the items that lie before `valid`. The others stay as they are, or become `rest` if that is given.
template <class From, class T, int n> void __load(From from, T (&items)[n], int first, const int step, const int valid) {
  for (int i = 0; i < n; ++i) if (first + i * step < valid) items[i] = from[first + i * step];
}
template <class T, int n, class Rest> void __fill(T (&items)[n], Rest rest) { for (int i = 0; i < n; ++i) items[i] = rest; }
template <class From, class T, int n> void LoadDirectBlocked(int rank, From from, T (&items)[n], int valid = INT_MAX) {
  __load(from, items, rank * n, 1, valid);
}
template <class From, class T, int n, class Rest> void LoadDirectBlocked(int rank, From from, T (&items)[n], int valid, Rest rest) {
  __fill(items, rest);
  __load(from, items, rank * n, 1, valid);
}
template <int threads, class From, class T, int n> void LoadDirectStriped(int rank, From from, T (&items)[n], int valid = INT_MAX) {
  __load(from, items, rank, threads, valid);
}
template <int threads, class From, class T, int n, class Rest>
void LoadDirectStriped(int rank, From from, T (&items)[n], int valid, Rest rest) {
  __fill(items, rest);
  __load(from, items, rank, threads, valid);
}

template <class T, int x, int n, int algorithm = BLOCK_LOAD_DIRECT, int y = 1, int z = 1> struct BlockLoad {
  struct TempStorage { T slots[algorithm >= BLOCK_LOAD_TRANSPOSE ? x * y * z * n : 1]; };
  T* slots;
  BlockLoad(TempStorage& storage) : slots(storage.slots) {}
  BlockLoad() { __shared__ TempStorage storage; slots = storage.slots; }
  template <class From> void Load(From from, T (&items)[n], int valid = INT_MAX) {
    if (algorithm == BLOCK_LOAD_STRIPED) __load(from, items, __rank, x * y * z, valid);
    else __load(from, items, __rank * n, 1, valid);
    if (algorithm >= BLOCK_LOAD_TRANSPOSE)  // these use the storage, so reusing it needs a barrier
      for (int i = 0; i < n; ++i) slots[__rank * n + i] = items[i];
  }
  template <class From, class Rest> void Load(From from, T (&items)[n], int valid, Rest rest) {
    __fill(items, rest);
    Load(from, items, valid);
  }
};

// A tree of adjacent pairs for a standard operator on a narrow type; otherwise from left to right.
template <class T, int n, class Op> T ThreadReduce(T (&items)[n], Op op) {
  T part[n];
  for (int i = 0; i < n; ++i) part[i] = items[i];
  if constexpr (__code_of<Op>(0) != 0 && sizeof(T) < 8) {
    for (int step = 1; step < n; step *= 2)
      for (int i = 0; i + step < n; i += 2 * step) part[i] = op(part[i], part[i + step]);
  } else {
    for (int i = 1; i < n; ++i) part[0] = op(part[0], part[i]);
  }
  return part[0];
}

// Distances 1, 2, 4 and so on, over the first `valid` of `size` lanes.
template <int size, class T, class Op> T __fold_lanes(T value, Op op, const int valid) {
  constexpr bool tiled = (size & (size - 1)) == 0;
  const unsigned long mask = tiled ? __segment(size) : (1ul << size) - 1;
  const int lane = __lane_id(), position = tiled ? lane % size : lane;
  for (int distance = 1; distance < size; distance *= 2) {
    const bool paired = position + distance < valid;
    T other = __shfl_sync(mask, value, paired ? lane + distance : lane);
    if (paired) value = op(value, other);
  }
  return value;
}

template <class T, int size = warpSize, int arch = 0> struct WarpReduce {
  struct TempStorage { T slots[size & (size - 1) ? size : 0]; };
  T* slots;
  WarpReduce(TempStorage& storage) : slots(storage.slots) {}
  template <class Op> T Reduce(T given, Op op, const int valid = size) {
    if constexpr (size & (size - 1)) slots[__lane_id() % size] = given;  // such warps cannot share their storage
    T total = __fold_lanes<size>(given, op, valid);
    __promised(total, __lane_id() % size == 0);
    __record(2, given, total);
    return total;
  }
  template <int n, class Op> T Reduce(T (&items)[n], Op op) { return Reduce(ThreadReduce(items, op), op); }
  template <int n> T Sum(T (&items)[n]) { return Reduce(items, __plus()); }
  T Sum(T given, const int valid = size) { return Reduce(given, __plus(), valid); }
  T Max(T given, const int valid = size) { return Reduce(given, __larger(), valid); }
  T Min(T given, const int valid = size) { return Reduce(given, __smaller(), valid); }
};

template <class T, int x, int algorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int y = 1, int z = 1, int arch = 0>
struct BlockReduce {
  static constexpr int size = x * y * z;
  struct TempStorage { T totals[(size + warpSize - 1) / warpSize]; };
  T* totals;
  BlockReduce(TempStorage& storage) : totals(storage.totals) {}
  BlockReduce() { __shared__ TempStorage storage; totals = storage.totals; }
  template <class Op> T Reduce(T given, Op op, const int count = size) {
    const int valid = min(count, size), warp = __rank / warpSize;
    T total = __fold_lanes<warpSize>(given, op, valid - warp * warpSize);
    if (__lane_id() == 0) totals[warp] = total;
    __syncthreads();
    if (__rank == 0)
      for (int other = 1; other * warpSize < valid; ++other) total = op(total, totals[other]);
    __promised(total, __rank == 0);
    __record(3, given, total);
    return total;
  }
  template <int n, class Op> T Reduce(T (&items)[n], Op op) { return Reduce(ThreadReduce(items, op), op); }
  template <int n> T Sum(T (&items)[n]) { return Reduce(items, __plus()); }
  T Sum(T given, const int count = size) { return Reduce(given, __plus(), count); }
};
}
namespace hipcub = cub;
