// Tiles wider than a warp.
namespace cg = cooperative_groups;
__global__ void k(const int* x, int* y) {
  __shared__ cg::block_tile_memory<256> m;
  auto b = cg::this_thread_block(m);
  auto t = cg::tiled_partition<128>(b);
  auto sub = cg::tiled_partition<32>(t);
  int v = cg::reduce(t, x[b.thread_rank()], [](int a, int b) { return a > b ? a : b; });
  if (sub.meta_group_rank() == 1 && sub.thread_rank() == 0) y[t.meta_group_rank()] = v;
}
